//! Finds the parts in which one line differs from node to node.

use std::{net::Ipv6Addr, ops::Range};

/// Text is cut only at these, so that a value is a whole word.
const DELIMITERS: &str = "=/:, \t\"'[](){}<>|&;@";
/// With more than these, a flag's whole value is easier to read and to set.
const MOST_IN_A_FLAG: usize = 3;
const LONGEST_ADDRESS: usize = 45;

pub fn are_alike<T: PartialEq>(items: impl IntoIterator<Item = T>) -> bool {
    let mut items = items.into_iter();
    items.next().is_none_or(|first| items.all(|item| item == first))
}

/// One delimiter stands between each two, so some are empty.
fn words(line: &str) -> Vec<Range<usize>> {
    let (mut words, mut start) = (Vec::new(), 0);
    while start <= line.len() {
        let rest = &line[start..];
        let head = &rest[..rest.floor_char_boundary(LONGEST_ADDRESS + 1)];
        let address =
            head.split(|c| c != ':' && DELIMITERS.contains(c)).next().filter(|it| it.parse::<Ipv6Addr>().is_ok());
        let length = address.map(str::len).or_else(|| rest.find(|c| DELIMITERS.contains(c))).unwrap_or(rest.len());
        words.push(start..start + length);
        start += length + 1;
    }
    words
}

/// For each part that differs, where it is in each line. All else is alike.
pub fn differences(lines: &[&str]) -> Vec<Vec<Range<usize>>> {
    let words: Vec<_> = lines.iter().map(|line| words(line)).collect();
    let delimiters = |(line, words): (&&str, &Vec<Range<usize>>)| {
        Vec::from_iter(words.iter().map(|it| line.as_bytes().get(it.end).copied()))
    };
    if are_alike(lines.iter().zip(&words).map(delimiters)) {
        let column = |index: usize| Vec::from_iter(words.iter().map(|words| words[index].clone()));
        let differs =
            |column: &Vec<Range<usize>>| !are_alike(lines.iter().zip(column).map(|(line, at)| &line[at.clone()]));
        let columns: Vec<_> = (0..words[0].len()).map(column).filter(differs).collect();
        if columns.len() <= MOST_IN_A_FLAG || lines[0].contains(' ') {
            return columns.into_iter().map(|column| past_a_shared_variable(lines, column)).collect();
        }
    }
    let names = || lines.iter().map(|line| line.split_once('=').map(|(name, _)| name));
    let start = names().next().flatten().filter(|_| are_alike(names())).map_or(0, |name| name.len() + 1);
    vec![lines.iter().map(|line| start..line.len()).collect()]
}

/// A `$` in a node's value is only text. So of `$ADDRESS_a` or `$ETH0`, what the nodes share stays in the template.
fn past_a_shared_variable(lines: &[&str], column: Vec<Range<usize>>) -> Vec<Range<usize>> {
    let (first, words) =
        (&lines[0][column[0].clone()], || lines.iter().zip(&column).map(|(line, at)| &line[at.clone()]));
    let in_common = words().map(|word| word.bytes().zip(first.bytes()).take_while(|(a, b)| a == b).count()).min();
    let common = &first[..first.floor_char_boundary(in_common.unwrap_or(0))];
    // Right after a `$`, a reference would read as escaped.
    let variable = common.rfind('$').filter(|dollar| dollar + 1 < common.len());
    let shared = variable.map_or(0, |dollar| common[dollar..].rfind('_').map_or(common.len(), |at| dollar + at + 1));
    column.iter().map(|at| at.start + shared..at.end).collect()
}
