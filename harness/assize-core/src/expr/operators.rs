//! The binary operators. minijinja's own take `true` for 1, order `'3'` above 100, and know nothing of numerals.

use std::sync::LazyLock;

use minijinja::{Environment, Error, Expression, Value};

use super::builtins::{defined, invalid, measure};
use super::likeness::{has_text, is_equal, is_one_of, order};
use super::membership::has_item;
use super::number;
use super::size::{Size, finite};
use super::value::{child, children, describe, is_list, is_object, object, to_exact_text, to_text_unless_null};

/// From the loosest to the tightest. `among` is `in` before a list that is written out, whose items are whole choices.
const PRECEDENCE: [&[&str]; 5] = [
    &["==", "!=", "<", "<=", ">", ">=", "in", "not in", "among", "not among"],
    &["+", "-"],
    &["~"],
    &["*", "/", "//", "%"],
    &["**"],
];

pub fn is_operator(token: &str) -> bool {
    PRECEDENCE.iter().any(|operators| operators.contains(&token)) && token != "among"
}

/// Evaluates operands with the names of operators between them, such as `1, '+', 2, '==', 3`.
pub fn evaluate(chain: &[Value], limit: Size) -> Result<Value, Error> {
    evaluate_level(chain, 0, limit)
}

fn evaluate_level(chain: &[Value], level: usize, limit: Size) -> Result<Value, Error> {
    if let [operand] = chain {
        return defined(operand.clone());
    }
    let operators = PRECEDENCE.get(level).ok_or_else(|| invalid("an operator has no operand"))?;
    let operator = |at: usize| chain[at].as_str().unwrap_or_default();
    let splits: Vec<usize> = (1..chain.len()).step_by(2).filter(|at| operators.contains(&operator(*at))).collect();
    let operand = |index: usize, start: usize| {
        evaluate_level(&chain[start..splits.get(index).copied().unwrap_or(chain.len())], level + 1, limit)
    };
    let mut left = operand(0, 0)?;
    for (index, at) in splits.iter().enumerate() {
        let right = operand(index + 1, at + 1)?;
        if level > 0 {
            left = calculate(&left, operator(*at), &right, limit)?;
        } else if !compare(&left, operator(*at), &right, limit)? {
            return Ok(false.into());
        } else {
            // As in Python, `a < b < c` means `a < b and b < c`.
            left = if index + 1 == splits.len() { true.into() } else { right };
        }
    }
    Ok(left)
}

pub fn compare(a: &Value, operator: &str, b: &Value, limit: Size) -> Result<bool, Error> {
    measure(a, limit)?;
    measure(b, limit)?;
    let answer = match operator {
        "==" | "!=" => is_equal(a, b),
        "in" | "not in" if is_list(b) => has_item(b, a),
        "in" | "not in" | "among" | "not among" => is_in(a, b),
        "<" => order(a, b).map(|order| order.is_lt()),
        "<=" => order(a, b).map(|order| order.is_le()),
        ">" => order(a, b).map(|order| order.is_gt()),
        _ => order(a, b).map(|order| order.is_ge()),
    };
    Ok(answer.map_err(invalid)? != (operator == "!=" || operator.starts_with("not")))
}

fn is_in(sought: &Value, container: &Value) -> Result<bool, String> {
    if is_list(container) {
        return is_one_of(sought, children(container));
    }
    let is_searchable = is_object(container) || container.as_bytes().is_some();
    if !is_searchable || sought.is_none() || is_list(sought) || is_object(sought) {
        return Err(format!("`in` can't look for {} in {}", describe(sought), describe(container)));
    }
    match to_exact_text(sought)? {
        _ if is_object(container) => Ok(child(container, sought).is_some()),
        part if part.is_empty() => Err("`in` looks for an empty string, which every text has".to_owned()),
        part => has_text(container, &part),
    }
}

fn calculate(a: &Value, operator: &str, b: &Value, limit: Size) -> Result<Value, Error> {
    let sizes = (measure(a, limit)?, measure(b, limit)?);
    if operator == "~" {
        limit.allow(sizes.0 + sizes.1).map_err(invalid)?;
        return Ok((to_text_unless_null(a).map_err(invalid)? + &to_text_unless_null(b).map_err(invalid)?).into());
    }
    if let Some(odd) = [a, b].into_iter().map(describe).find(|kind| matches!(*kind, "null" | "a boolean")) {
        let advice = if odd == "null" { "" } else { "; convert it with `| int`" };
        return Err(invalid(format!("`{operator}` can't calculate with {odd}{advice}")));
    }
    let (a, b) = (number::for_arithmetic(a).map_err(invalid)?, number::for_arithmetic(b).map_err(invalid)?);
    let repeated = |value: &Value, size: usize, times: &Value| {
        let size = value.as_bytes().map_or(size, <[u8]>::len);
        size.saturating_mul(number::as_f64(times).unwrap_or_default() as usize)
    };
    let size = match operator {
        "*" if !a.is_number() => repeated(&a, sizes.0, &b),
        "*" if !b.is_number() => repeated(&b, sizes.1, &a),
        _ => sizes.0 + sizes.1,
    };
    limit.allow(size).map_err(invalid)?;
    let result = arithmetic(operator)?.eval(object([("a", a), ("b", b)]))?;
    finite(&result).map(|()| result).map_err(invalid)
}

/// minijinja's own operator, on the variables `a` and `b`.
fn arithmetic(operator: &str) -> Result<&'static Expression<'static, 'static>, Error> {
    static PLAIN: LazyLock<Environment<'static>> = LazyLock::new(Environment::empty);
    static COMPILED: LazyLock<Vec<(&str, Expression<'static, 'static>)>> = LazyLock::new(|| {
        let compile = |operator| Some((operator, PLAIN.compile_expression_owned(format!("a {operator} b")).ok()?));
        PRECEDENCE[1..].concat().into_iter().filter_map(compile).collect()
    });
    let found = COMPILED.iter().find(|(known, _)| *known == operator);
    found.map(|(_, expression)| expression).ok_or_else(|| invalid(format!("unknown operator `{operator}`")))
}
