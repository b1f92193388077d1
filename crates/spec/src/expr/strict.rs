//! Comparisons and filters that fail where minijinja's own would give a wrong answer in silence: for text in place of a
//! number or a flag, and for a key that an item lacks.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use minijinja::value::{Kwargs, Rest, Value as Jinja, ValueKind, ValueOrKwargs};
use minijinja::{Environment, Error, State};

use super::data::describe_jinja as describe;
use super::refuse;

const CONVERT: &str = "convert it with `| int`, `| float` or `| bool`, or give the input a type or a default";

/// Adds what [`super::guard`] calls, and replaces the tests that compare.
pub fn install(jinja: &mut Environment<'static>) {
    jinja.add_function("_compare", chain);
    jinja.add_function("_truth", |value: Jinja| check_truth(&value).map(|()| value));
    jinja.add_filter("_factor", |value: Jinja| match number_in(&value) {
        Some(_) => Err(refuse(format!("`*` would repeat {}; {CONVERT}", describe(&value)))),
        None => Ok(value),
    });
    jinja.add_filter("_addend", |value: Jinja| match number_in(&value) {
        Some(_) => Err(refuse(format!("`+` would not add {}; {CONVERT}, or join with `~`", describe(&value)))),
        None => Ok(value),
    });
    jinja.add_filter("_joined", |value: Jinja| not_null("`~`", &value).map(|()| value));
    jinja.add_filter("_keyed", keyed);
    jinja.add_filter("bool", |state: &State, value: &Jinja| match flag_in(value) {
        Some(flag) => Ok(flag),
        None if value.as_str().is_some_and(|text| !text.is_empty()) => Err(refuse(format!(
            "{} says neither yes nor no; to ask whether there is any text, write `!= ''`",
            describe(value)
        ))),
        None => minijinja::filters::bool(state, value),
    });
    jinja.add_filter(
        "int",
        |state: &State, value: &Jinja, default: Option<Jinja>, base: Option<u32>, named: Kwargs| {
            if value.is_none() {
                return in_place_of_null("`int`", default, &named);
            }
            minijinja::filters::int(state, value, default, base, named)
        },
    );
    jinja.add_filter("float", |state: &State, value: &Jinja, default: Option<Jinja>, named: Kwargs| {
        if value.is_none() {
            return in_place_of_null("`float`", default, &named);
        }
        minijinja::filters::float(state, value, default, named)
    });
    jinja.add_test("odd", |value: Jinja| number("odd", &value).map(|()| minijinja::tests::is_odd(value)));
    jinja.add_test("even", |value: Jinja| number("even", &value).map(|()| minijinja::tests::is_even(value)));
    jinja.add_test("divisibleby", |value: &Jinja, divisor: &Jinja| {
        number("divisibleby", value)?;
        number("divisibleby", divisor).map(|()| minijinja::tests::is_divisibleby(value, divisor))
    });
    let tests: [(&str, &[&str]); 7] = [
        ("==", &["eq", "equalto"]),
        ("!=", &["ne"]),
        ("<", &["lt", "lessthan"]),
        ("<=", &["le"]),
        (">", &["gt", "greaterthan"]),
        (">=", &["ge"]),
        ("in", &[]),
    ];
    for (operator, names) in tests {
        for name in names.iter().copied().chain([operator]) {
            jinja.add_test(name, move |state: &State, left: &Jinja, right: &Jinja| holds(state, left, operator, right));
        }
    }
}

/// Refuses `null`, which would become 0 or the text `None`.
fn not_null(what: &str, value: &Jinja) -> Result<(), Error> {
    if value.is_none() {
        return Err(refuse(format!("{what} is given `null`; if that is expected, add `| default(…, true)`")));
    }
    Ok(())
}

/// Refuses anything but a number, for which the test `name` would never hold.
fn number(name: &str, value: &Jinja) -> Result<(), Error> {
    present(value)?;
    match value.kind() {
        ValueKind::Number => Ok(()),
        _ => Err(refuse(format!("`{name}` is asked of {}; {CONVERT}", describe(value)))),
    }
}

/// What a conversion gives for `null`: the default that it was given, or else an error.
fn in_place_of_null(filter: &str, default: Option<Jinja>, named: &Kwargs) -> Result<Jinja, Error> {
    let default = default.or(named.get("default")?).unwrap_or(Jinja::from(()));
    not_null(filter, &default).map(|()| default)
}

/// The number that a text spells.
fn number_in(value: &Jinja) -> Option<f64> {
    value.as_str()?.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

/// The flag that a text spells.
fn flag_in(value: &Jinja) -> Option<bool> {
    let text = value.as_str()?.trim();
    let is_among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_among(["false", "no", "n", "off", "0"]) {
        Some(false)
    } else if is_among(["true", "yes", "y", "on", "1"]) {
        Some(true)
    } else {
        None
    }
}

/// Refuses text that says no, since any text but the empty one counts as true.
fn check_truth(value: &Jinja) -> Result<(), Error> {
    match flag_in(value) {
        Some(false) => Err(refuse(format!("{} would count as true; {CONVERT}", describe(value)))),
        _ => Ok(()),
    }
}

/// Whether every comparison in `a, '<', b, '<', c` holds.
fn chain(state: &State, parts: Rest<Jinja>) -> Result<bool, Error> {
    for link in parts.windows(3).step_by(2) {
        if !holds(state, &link[0], link[1].as_str().unwrap_or_default(), &link[2])? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn holds(state: &State, left: &Jinja, operator: &str, right: &Jinja) -> Result<bool, Error> {
    present(left)?;
    present(right)?;
    Ok(match operator {
        "in" | "not in" => contains(state, right, left)? == (operator == "in"),
        "==" | "!=" => {
            check_alike(left, right)?;
            if is_collection(left) && left.len() == right.len() {
                pay_for(state, left)?;
            }
            (left == right) == (operator == "==")
        }
        "<" => order(state, left, right)?.is_lt(),
        "<=" => order(state, left, right)?.is_le(),
        ">" => order(state, left, right)?.is_gt(),
        _ => order(state, left, right)?.is_ge(),
    })
}

/// Refuses a value that is missing or cannot be read.
fn present(value: &Jinja) -> Result<(), Error> {
    match value.kind() {
        ValueKind::Undefined => Err(minijinja::ErrorKind::UndefinedError.into()),
        ValueKind::Invalid => Err(refuse(value.to_string())),
        _ => Ok(()),
    }
}

fn is_collection(value: &Jinja) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable | ValueKind::Map)
}

/// Pays for a visit to all that `value` holds. A list that repeats a list is far larger than the work that made it.
fn pay_for(state: &State, value: &Jinja) -> Result<(), Error> {
    if !is_collection(value) {
        return state.consume_fuel(value.as_str().map_or(0, str::len) as u64 / 64);
    }
    state.consume_fuel(1 + value.len().unwrap_or(0) as u64 / 2)?;
    for item in value.try_iter()? {
        pay_for(state, &if value.kind() == ValueKind::Map { value.get_item(&item)? } else { item })?;
    }
    Ok(())
}

fn contains(state: &State, whole: &Jinja, part: &Jinja) -> Result<bool, Error> {
    match whole.kind() {
        ValueKind::Seq | ValueKind::Iterable => {
            for item in whole.try_iter()? {
                state.consume_fuel(1)?;
                if holds(state, part, "==", &item)? {
                    return Ok(true);
                }
            }
            Ok(false)
        }
        ValueKind::Map => Ok(!whole.get_item(part)?.is_undefined()),
        ValueKind::String if !is_collection(part) => {
            pay_for(state, whole)?;
            Ok(whole.as_str().unwrap_or_default().contains(&part.to_string()))
        }
        _ => Err(refuse(format!("`in` cannot look for {} in {}", describe(part), describe(whole)))),
    }
}

/// Refuses a number or flag beside text that spells one, which would always be unequal.
fn check_alike(left: &Jinja, right: &Jinja) -> Result<(), Error> {
    let stands_for = |text: &Jinja, other: &Jinja| match other.kind() {
        ValueKind::Number => number_in(text).is_some(),
        ValueKind::Bool => flag_in(text).is_some(),
        _ => false,
    };
    if stands_for(left, right) || stands_for(right, left) { Err(unlike(left, right)) } else { Ok(()) }
}

fn unlike(left: &Jinja, right: &Jinja) -> Error {
    refuse(format!("it compares {} with {}; {CONVERT}", describe(left), describe(right)))
}

/// The order of two values of one kind. Texts that spell numbers must be in the same order as those numbers.
fn order(state: &State, left: &Jinja, right: &Jinja) -> Result<Ordering, Error> {
    if left.kind() != right.kind() && !(is_collection(left) && is_collection(right)) {
        return Err(unlike(left, right));
    }
    pay_for(state, left)?;
    let order = left.cmp(right);
    match number_in(left).zip(number_in(right)) {
        Some((a, b)) if a.total_cmp(&b) == order.reverse() && order.is_ne() => {
            Err(refuse(format!("it orders {} and {} letter by letter; {CONVERT}", describe(left), describe(right))))
        }
        _ => Ok(order),
    }
}

/// Applies the filter `name`, once every item is seen to have the keys that it reads, with values that it reads rightly.
fn keyed(state: &mut State, items: Jinja, name: &str, arguments: Rest<ValueOrKwargs>) -> Result<Jinja, Error> {
    let arguments = arguments.into_values();
    let named = |key: &str| {
        let value = arguments.last().filter(|last| last.is_kwargs())?.get_attr(key).ok()?;
        if value.is_undefined() { None } else { Some(value) }
    };
    let given = |at: usize| arguments.get(at).filter(|value| !value.is_kwargs()).cloned();
    let selects = matches!(name, "selectattr" | "rejectattr");
    let attribute = match name {
        _ if selects && matches!(given(1).as_ref().and_then(Jinja::as_str), Some("defined" | "undefined")) => None,
        _ if named("default").is_some() => None,
        "selectattr" | "rejectattr" | "groupby" | "sum" => given(0).or(named("attribute")),
        "join" => given(1).or(named("attribute")),
        _ => named("attribute"),
    };
    let paths = attribute.map(|attribute| attribute.to_string());
    let (picks, sorts) = (matches!(name, "min" | "max"), name == "sort");
    let tests_truth = (selects && given(1).is_none()) || (matches!(name, "select" | "reject") && given(0).is_none());
    if paths.is_some() || picks || sorts || tests_truth || name == "join" {
        let mut last: Option<Jinja> = None;
        // For each key that orders the items, the texts in it that spell numbers.
        let mut numerals: BTreeMap<usize, Vec<Jinja>> = BTreeMap::new();
        for (index, item) in items.try_iter()?.enumerate() {
            state.consume_fuel(1)?;
            let mut keys = Vec::new();
            for path in paths.iter().flat_map(|paths| paths.split(',')) {
                let key = field(&item, path.trim()).ok_or_else(|| lacking(name, index, &item, path.trim()))?;
                present(&key)?;
                keys.push(key);
            }
            if keys.is_empty() {
                keys.push(item);
            }
            for (place, key) in keys.into_iter().enumerate() {
                if tests_truth {
                    check_truth(&key)?;
                }
                if name == "join" {
                    not_null("`join`", &key)?;
                }
                if picks && let Some(last) = last.replace(key.clone()) {
                    order(state, &last, &key)?;
                }
                if (picks || sorts) && number_in(&key).is_some() {
                    numerals.entry(place).or_default().push(key);
                }
            }
        }
        for mut texts in numerals.into_values() {
            texts.sort();
            texts.windows(2).try_for_each(|pair| order(state, &pair[0], &pair[1]).map(drop))?;
        }
    }
    state.apply_filter(name, &[&[items], &arguments[..]].concat())
}

/// What a dotted path leads to in `item`.
fn field(item: &Jinja, path: &str) -> Option<Jinja> {
    path.split('.').try_fold(item.clone(), |value, key| {
        let found = match key.parse() {
            Ok(index) if value.kind() != ValueKind::Map => value.get_item_by_index(index),
            _ => value.get_attr(key),
        };
        match found {
            Ok(found) if found.is_undefined() => None,
            Ok(found) => Some(found),
            Err(error) if error.kind() == minijinja::ErrorKind::UndefinedError => None,
            Err(error) => Some(error.into()),
        }
    })
}

fn lacking(filter: &str, index: usize, item: &Jinja, path: &str) -> Error {
    let remedy = match filter {
        "map" | "groupby" => "add `default=…`".to_owned(),
        _ => format!("put `| selectattr('{path}', 'defined')` first"),
    };
    let item = describe(item);
    refuse(format!(
        "`{filter}` reads `{path}`, which is missing from item {index}, {item}; if that is expected, {remedy}"
    ))
}
