//! Holds a value against an OpenAPI schema as the API does: nulls go, defaults come, and the rest is checked.

use serde_json::Value;

/// Each message starts with its field's path.
#[derive(Default)]
pub struct Flaws {
    pub wrong: Vec<String>,
    /// The paths alone.
    pub unknown: Vec<String>,
}

pub fn conform(value: &mut Value, schema: &Value, path: &str) -> Flaws {
    let mut flaws = Flaws::default();
    walk(value, schema, schema, path, &mut flaws);
    flaws
}

fn walk(value: &mut Value, schema: &Value, root: &Value, path: &str, flaws: &mut Flaws) {
    if let Some(name) = schema["$ref"].as_str() {
        // A quantity's schema says string, but the API takes a number too.
        let schema = root.pointer(name.trim_start_matches('#')).filter(|_| !name.ends_with(".Quantity"));
        return walk(value, schema.unwrap_or(&Value::Null), root, path, flaws);
    }
    if let Some(why) = fault(value, schema) {
        return flaws.wrong.push(format!("{path}: {why}"));
    }
    for (index, item) in value.as_array_mut().into_iter().flatten().enumerate() {
        walk(item, &schema["items"], root, &format!("{path}[{index}]"), flaws);
    }
    let Some(fields) = value.as_object_mut() else { return };
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        if fields.get(name).is_none_or(Value::is_null) {
            match &property["default"] {
                Value::Null => fields.remove(name),
                default => fields.insert(name.clone(), default.clone()),
            };
        }
    }
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    flaws
        .wrong
        .extend(required.filter(|name| !fields.contains_key(*name)).map(|name| format!("{path}.{name}: is required")));
    let closed = schema["properties"].is_object() && schema["x-kubernetes-preserve-unknown-fields"] != true;
    for (name, field) in fields {
        let path = format!("{path}.{name}");
        match schema["properties"].get(name).or(schema.get("additionalProperties")) {
            Some(schema) if !field.is_null() => walk(field, schema, root, &path, flaws),
            None if closed => flaws.unknown.push(path),
            _ => {}
        }
    }
}

fn fault(value: &Value, schema: &Value) -> Option<String> {
    let whole = value.is_i64() || value.is_u64();
    let (fits, wanted) = match schema["type"].as_str() {
        _ if schema["x-kubernetes-int-or-string"] == true => (whole || value.is_string(), "a whole number or a string"),
        Some("string") if value.as_object().is_some_and(|map| map.len() == 1) => {
            (false, "a string, and a colon at its end or before a space makes it a map; quote it")
        }
        Some("string") => (value.is_string(), "a string; quote it"),
        Some("integer") => (whole, "a whole number, with no quotes"),
        Some("boolean") => (value.is_boolean(), "true or false, with no quotes"),
        Some("array") => (value.is_array(), "a list"),
        Some("object") => (value.is_object(), "a map"),
        _ => (true, ""),
    };
    if !fits {
        return Some(format!("must be {wanted}"));
    }
    if let Some(choices) = schema["enum"].as_array().filter(|choices| !choices.contains(value)) {
        return Some(format!(
            "must be one of {}",
            choices.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", ")
        ));
    }
    // The only pattern in our schemas.
    let is_percentage = |text: &str| (0..=100).any(|percent| text == format!("{percent}%"));
    if schema["pattern"].is_string() && value.as_str().is_some_and(|text| !is_percentage(text)) {
        return Some("must be a number with no quotes, or a percentage up to 100%".into());
    }
    let (size, least, most, unit) = match value {
        Value::Number(number) => (number.as_f64()?, "minimum", "maximum", ""),
        Value::String(text) => (text.chars().count() as f64, "minLength", "maxLength", " characters"),
        Value::Array(items) => (items.len() as f64, "minItems", "maxItems", " items"),
        _ => return None,
    };
    let low =
        schema[least].as_f64().filter(|least| size < *least).map(|least| format!("must be at least {least}{unit}"));
    low.or(schema[most].as_f64().filter(|most| size > *most).map(|most| format!("must be at most {most}{unit}")))
}
