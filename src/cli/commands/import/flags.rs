//! Lines the words of several command lines up by their flags' names.

use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key<'a> {
    /// The flag that the word is, or follows. Empty for any other word.
    flag: &'a str,
    follows: bool,
    /// How many words before it have the same.
    earlier: usize,
}

/// A flag's name, and the word that each node has there.
pub type Column<'a> = (&'a str, Vec<Option<&'a str>>);

fn name(word: &str) -> Option<&str> {
    word.split('=').next().filter(|name| name.starts_with('-') && !name.trim_matches('-').is_empty())
}

fn keyed<'a>(words: &[&'a str]) -> Vec<(Key<'a>, &'a str)> {
    let (mut counts, mut open) = (BTreeMap::new(), None);
    let key = |word: &&'a str| {
        let (flag, follows) = name(word).map_or((open.unwrap_or_default(), true), |flag| (flag, false));
        open = name(word).filter(|flag| flag == word);
        let earlier = *counts.entry((flag, follows)).and_modify(|count| *count += 1).or_insert(0);
        (Key { flag, follows, earlier }, *word)
    };
    words.iter().map(key).collect()
}

/// `None` if two nodes have the same flags in different orders.
pub fn columns<'a>(lists: &[Vec<&'a str>]) -> Option<Vec<Column<'a>>> {
    let (lists, mut order) = (Vec::from_iter(lists.iter().map(|list| keyed(list))), Vec::<Key>::new());
    for list in &lists {
        let known: BTreeSet<_> = order.iter().copied().collect();
        let mut rest = std::mem::take(&mut order).into_iter();
        for (key, _) in list {
            while known.contains(key) && order.last() != Some(key) {
                order.push(rest.next()?);
            }
            order.extend(Some(key).filter(|key| !known.contains(key)));
        }
        order.extend(rest);
    }
    let lists: Vec<BTreeMap<_, _>> = lists.into_iter().map(BTreeMap::from_iter).collect();
    Some(order.iter().map(|key| (key.flag, lists.iter().map(|list| list.get(key).copied()).collect())).collect())
}

/// Reorders the flags that stand side by side, if the nodes disagree on their order. Those of one name keep theirs.
pub fn put_in_one_order(lists: &mut [&mut Vec<Value>]) {
    let words = |list: &&mut Vec<Value>| list.iter().map(|word| word.as_str().map(String::from)).collect();
    let Some(owned) = lists.iter().map(words).collect::<Option<Vec<Vec<_>>>>() else { return };
    let words: Vec<Vec<_>> = owned.iter().map(|list| list.iter().map(String::as_str).collect()).collect();
    if columns(&words).is_some() {
        return;
    }
    let mut ranks = BTreeMap::new();
    for (list, words) in lists.iter_mut().zip(&words) {
        let mut parts = parts(words);
        for flag in parts.iter().filter_map(|(flag, _)| *flag) {
            let next = ranks.len();
            ranks.entry(flag).or_insert(next);
        }
        for run in parts.split_mut(|(flag, _)| flag.is_none()) {
            run.sort_by_key(|(flag, _)| flag.and_then(|flag| ranks.get(flag)));
        }
        **list = parts.iter().flat_map(|(_, words)| words.iter().copied().map(Value::from)).collect();
    }
}

/// The words in groups, each with its flag's name if it may be moved. `--name value` is taken for one
/// only where no flag has an `=`, because the second word could as well be a subcommand.
fn parts<'w, 'a>(words: &'w [&'a str]) -> Vec<(Option<&'a str>, &'w [&'a str])> {
    let (mut rest, after) = words.split_at(words.iter().position(|word| *word == "--").unwrap_or(words.len()));
    let are_pairs = !rest.iter().any(|word| name(word).is_some_and(|name| name != *word));
    let mut parts = Vec::new();
    while let [word, following @ ..] = rest {
        let (flag, is_long) = (name(word), word.starts_with("--"));
        let plain = following.iter().take(2).take_while(|word| name(word).is_none()).count();
        let (flag, length) = match plain {
            _ if flag.is_some_and(|flag| flag != *word) => (flag, 1),
            0 if is_long => (flag, 1),
            1 if is_long && are_pairs => (flag, 2),
            _ => (None, 1),
        };
        parts.push((flag, &rest[..length]));
        rest = &rest[length..];
    }
    parts.push((None, after));
    parts
}
