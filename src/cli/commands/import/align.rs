//! Takes away the differences between nodes that mean nothing: an empty field against none, and an
//! order that does not matter.

use super::{flags, words::are_alike};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// `values` has one for each node, from a field of this name.
pub fn align(field: &str, mut values: Vec<&mut Value>) {
    if are_alike(values.iter()) {
        return;
    }
    if values.iter().all(|value| value.is_object()) {
        let keys: BTreeSet<_> =
            values.iter().filter_map(|it| it.as_object()).flat_map(|it| it.keys()).cloned().collect();
        for key in &keys {
            let differs = values.iter().any(|value| value.get(key) != values[0].get(key));
            if differs && values.iter().all(|value| is_empty(&value[key])) {
                values.iter_mut().filter_map(|value| value.as_object_mut()).for_each(|fields| _ = fields.remove(key));
            } else if let Some(fields) = values.iter_mut().map(|value| value.get_mut(key)).collect() {
                align(key, fields);
            }
        }
    } else if let Some(mut lists) = values.into_iter().map(Value::as_array_mut).collect::<Option<Vec<_>>>() {
        // A variable can refer to those before it.
        let refers = |variable: &Value| variable["value"].as_str().is_some_and(|value| value.contains("$("));
        match field {
            "command" | "args" => flags::put_in_one_order(&mut lists),
            "env" if lists.iter().any(|list| list.iter().any(refers)) => {}
            "env" | "volumes" | "volumeMounts" | "ports" => sort_like_the_first(&mut lists),
            _ => {}
        }
        for index in 0..lists.iter().map(|list| list.len()).min().unwrap_or(0) {
            align("", lists.iter_mut().map(|list| &mut list[index]).collect());
        }
    }
}

fn is_empty(value: &Value) -> bool {
    value.is_null()
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(|fields| fields.values().all(is_empty))
}

fn sort_like_the_first(lists: &mut [&mut Vec<Value>]) {
    let places: BTreeMap<_, _> =
        lists[0].iter().enumerate().rev().map(|(at, item)| (item["name"].to_string(), at)).collect();
    for list in lists {
        list.sort_by_cached_key(|item| places.get(&item["name"].to_string()).copied().unwrap_or(usize::MAX));
    }
}
