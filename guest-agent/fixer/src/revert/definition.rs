//! Reads what one line of code defines, by the forms that most languages share.
//!
//! A parser for each language would be too large for a guest. A name that is wrongly taken for a
//! definition only ties more hunks together.

const FUNCTION_KEYWORDS: &str = "def defp defmacro defn defun fn fun func function macro_rules \
    proc sub";
const TYPE_KEYWORDS: &str = "class defmodule enum interface mod module namespace object protocol \
    record struct trait type union";
const VALUE_KEYWORDS: &str = "const declare define let local my our readonly val var";
const MODIFIERS: &str = "abstract async data default export extern final inline internal mut \
    open override private protected pub public sealed static suspend typedef unsafe crate super";
const IMPORT_KEYWORDS: &str = "from import include include_once require require_once \
    require_relative source use using";
const CONDITION_KEYWORDS: &str = "elif else elsif if unless until while";
const STATEMENT_KEYWORDS: &str = "assert await case catch defer delete do echo except finally for \
    foreach go impl match new not print printf puts raise return switch throw try when with yield";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Function,
    /// A type, a module, a variable, a field or a key.
    Other,
    Import,
}

pub fn is_listed(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

fn is_word_character(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Identifiers, keywords and numbers, also inside strings.
pub fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split(|c| !is_word_character(c))
        .filter(|word| !word.is_empty())
}

/// How many more brackets `code` opens than it closes.
pub fn opened(code: &str) -> isize {
    let step = |c| isize::from("([{".contains(c)) - isize::from(")]}".contains(c));
    code.chars().map(step).sum()
}

pub fn is_condition(code: &str) -> bool {
    let first = words(code).next();
    first.is_some_and(|word| is_listed(CONDITION_KEYWORDS, word)) && !code.contains("return")
}

/// The names that a trimmed line defines.
pub fn defined(code: &str) -> Option<(Kind, Vec<&str>)> {
    if is_import(code) {
        return Some((Kind::Import, imported(code)));
    }
    let mut leading = words(code).filter(|word| !is_listed(MODIFIERS, word));
    let mut first = leading.next()?;
    // As in Rust's `const fn` and Lua's `local function`.
    if is_listed(VALUE_KEYWORDS, first) {
        let keyword = leading.next().filter(|word| is_listed("fn function", word));
        first = keyword.unwrap_or(first);
    }
    let (_, rest) = split_at_word(code, first);
    if is_listed(FUNCTION_KEYWORDS, first) && rest.starts_with([' ', '!', '*']) {
        return Some((Kind::Function, vec![function_name(rest)?]));
    }
    if is_listed(TYPE_KEYWORDS, first) && rest.starts_with(' ') && !rest.starts_with(" =") {
        let name = words(rest).find(|word| !is_listed(TYPE_KEYWORDS, word))?;
        return Some((Kind::Other, vec![name]));
    }
    if is_listed(CONDITION_KEYWORDS, first) || is_listed(STATEMENT_KEYWORDS, first) {
        return None;
    }
    if let Some((left, right)) = assignment(code) {
        let is_function = right.contains("=>")
            || words(right)
                .next()
                .is_some_and(|word| is_listed("function lambda", word));
        let kind = if is_function {
            Kind::Function
        } else {
            Kind::Other
        };
        let names = assigned(left);
        return (!names.is_empty()).then_some((kind, names));
    }
    if is_listed(VALUE_KEYWORDS, first) {
        return Some((Kind::Other, vec![words(rest).next()?]));
    }
    if let Some(name) = function_without_keyword(code) {
        return Some((Kind::Function, vec![name]));
    }
    let after = rest.trim_start_matches(['"', '\'', '?']);
    (after.starts_with(':') && !after.starts_with("::")).then(|| (Kind::Other, vec![first]))
}

/// Splits `code` before and after `word`, which is a slice of it.
fn split_at_word<'a>(code: &'a str, word: &str) -> (&'a str, &'a str) {
    let start = word.as_ptr().addr() - code.as_ptr().addr();
    (&code[..start], &code[start + word.len()..])
}

fn is_import(code: &str) -> bool {
    let first = words(code).find(|word| !is_listed("pub crate", word));
    let has_keyword = first.is_some_and(|word| {
        let (before, rest) = split_at_word(code, word);
        is_listed(IMPORT_KEYWORDS, word)
            && !before.ends_with(['"', '\'', '.'])
            && !rest.trim_start().starts_with(['=', ':', ','])
            && !rest.starts_with('.')
    });
    has_keyword || code.starts_with(". ") || code.contains("= require(")
}

/// The names that an import binds: the last part of each path, or its alias.
pub fn imported(code: &str) -> Vec<&str> {
    let bound = match code.split_once(" import ") {
        Some((_module, names)) => names,
        None => [" from ", "= require("]
            .iter()
            .find_map(|module| code.split_once(module))
            .map_or(code, |(names, _)| names),
    };
    let is_bound = |word: &&str| {
        let (_, rest) = split_at_word(bound, word);
        let is_keyword = [IMPORT_KEYWORDS, MODIFIERS, VALUE_KEYWORDS, "as self type"]
            .iter()
            .any(|list| is_listed(list, word));
        !is_keyword && !rest.starts_with(['.', ':', '/', '\\']) && !rest.starts_with(" as ")
    };
    words(bound).filter(is_bound).collect()
}

/// Whether an import brings in names that it does not spell out.
pub fn imports_everything(code: &str) -> bool {
    let spells_names = |word| is_listed("from import use", word);
    let has_no_names = !words(code).any(spells_names) && !code.contains(['=', ',']);
    code.contains('*') && !code.contains(" as ") || has_no_names
}

/// `rest` follows the keyword. The name may follow a receiver, as in Go, or a class, as in Ruby.
fn function_name(rest: &str) -> Option<&str> {
    let rest = rest.trim_start();
    let rest = match rest.strip_prefix('(') {
        Some(receiver) => receiver.split_once(')')?.1,
        None => rest,
    };
    let path = rest.split(['(', '<', '[', '{']).next()?;
    let path = path
        .split_whitespace()
        .find(|part| words(part).next().is_some())?;
    words(path).next_back()
}

/// `int f(int a)`, `f() {` and the like, but not the call `f(a)`.
fn function_without_keyword(code: &str) -> Option<&str> {
    let (before, after) = code.split_once('(')?;
    if before.contains(['.', '"', '\'', '$', '!', '=', '|']) || before.contains("->") {
        return None;
    }
    let has_body = (after.split_once(')')).is_some_and(|(parameters, rest)| {
        !parameters.contains(['(', '"', '\'']) && rest.contains('{') && !rest.contains("=>")
    });
    let has_type = before.trim_end().contains(' ') && !before.contains(": ");
    words(before).next_back().filter(|_| has_body || has_type)
}

/// The two sides of the first `=` that is no comparison, and is outside any call or string.
fn assignment(code: &str) -> Option<(&str, &str)> {
    let (left, right) = code.split_once('=')?;
    let is_operator = right.starts_with(['=', '>', '~']) || left.ends_with(['!', '<', '>']);
    let is_in_call = left.contains('(') && opened(left) > 0;
    (!is_operator && !is_in_call && !left.contains(['"', '\''])).then_some((left, right))
}

fn assigned(left: &str) -> Vec<&str> {
    let left = left.split_once(": ").map_or(left, |(names, _type)| names);
    // Go's `var name Type` is the only form with a keyword, then the name, then the type.
    if let Some(typed) = left.strip_prefix("var ").filter(|it| !it.contains(',')) {
        return words(typed).take(1).collect();
    }
    let targets = left.split(',').map(|target| match target.split_once('[') {
        Some((name, _)) if target.trim_end().ends_with(']') && !name.ends_with(' ') => name,
        _ => target,
    });
    targets.filter_map(|it| words(it).next_back()).collect()
}

/// The names in one line of a list of parameters. Go puts a name before its type.
pub fn parameters(list: &str, is_name_first: bool) -> Vec<&str> {
    let list = list.split(')').next().unwrap_or_default();
    let names = list.split(',').filter_map(|parameter| {
        let parameter = parameter.split('=').next()?;
        let mut words = words(parameter.split(": ").next()?);
        if is_name_first {
            words.next()
        } else {
            words.next_back()
        }
    });
    names.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn definitions_are_read_in_many_languages() {
        for (code, kind, names) in [
            ("async def total(a, b=1):", Kind::Function, "total"),
            ("def self.total", Kind::Function, "total"),
            (
                "pub(crate) const fn total<T>(a: T) {",
                Kind::Function,
                "total",
            ),
            ("func (c *Cart) Total(a int) int {", Kind::Function, "Total"),
            ("export const total = (a) => a;", Kind::Function, "total"),
            ("public static int total(int a)", Kind::Function, "total"),
            ("total() { echo $(($1 + $2)); }", Kind::Function, "total"),
            ("local function total(a)", Kind::Function, "total"),
            (
                "export default class Cart extends Base {",
                Kind::Other,
                "Cart",
            ),
            ("pub mod refunds;", Kind::Other, "refunds"),
            ("#define RATE 3", Kind::Other, "RATE"),
            ("static RATE: u8 = 3;", Kind::Other, "RATE"),
            ("private final int[] rates = {};", Kind::Other, "rates"),
            ("net, err := split(a)", Kind::Other, "net err"),
            ("self.rate = 3", Kind::Other, "rate"),
            ("\"rate\": 3,", Kind::Other, "rate"),
            (
                "from shop.tax import rate, net as n",
                Kind::Import,
                "rate n",
            ),
            ("import { rate } from './tax.js';", Kind::Import, "rate"),
            ("const tax = require('./vat');", Kind::Import, "tax"),
            ("use shop::{tax::Rate, net};", Kind::Import, "Rate net"),
            ("import \"path/filepath\"", Kind::Import, "filepath"),
        ] {
            let names = names.split(' ').collect();
            assert_eq!(defined(code), Some((kind, names)), "{code}");
        }
    }

    #[test]
    fn a_use_is_no_definition() {
        for code in [
            "total(a, rate=3)",
            "return total(a);",
            "if (total(a)) {",
            "} else if (a == b) {",
            "cart.total(function () {",
            "shop::total(a);",
            "echo \"rate=3\"",
            "else:",
        ] {
            assert_eq!(defined(code), None, "{code}");
        }
    }
}
