//! `ignore_case`: both sides are folded to one letter case, and then compared as usual.

use std::sync::Arc;

use minijinja::value::{Enumerator, Object};

use super::compare::{Operand, compare_exactly};
use super::{Mismatch, Watch};
use crate::expr::{self, Value};
use crate::model::Comparison;

pub fn compare(comparison: Comparison, actual: &Value, operand: &Operand, watch: &Watch<'_>) -> Result<(), Mismatch> {
    // Folding a pattern would turn `\S` into `\s`.
    let outcome = if matches!(comparison, Comparison::Matches | Comparison::NotMatches) {
        let flagged = |pattern: &String| if pattern.is_empty() { String::new() } else { format!("(?i){pattern}") };
        let texts = operand.texts.iter().map(flagged).collect();
        compare_exactly(comparison, actual, &Operand { texts, ..operand.clone() }, watch)
    } else {
        let (value, texts) = (fold(&operand.value), operand.texts.iter().map(|text| fold_text(text)).collect());
        compare_exactly(comparison, &fold(actual), &Operand { value, texts, ..*operand }, watch)
    };
    // A folded secret would no longer be masked, so only a note that the exact comparison gives too is shown.
    outcome.map_err(|folded| {
        let folded_note = |mismatch: &Mismatch| mismatch.note.as_deref().map(fold_text);
        let exact = compare_exactly(comparison, actual, operand, watch).err();
        exact.filter(|exact| folded_note(exact) == folded_note(&folded)).unwrap_or_default()
    })
}

/// By way of upper case, so that `ß` equals `SS`, and both small sigmas equal `Σ`.
fn fold_text(text: &str) -> String {
    text.chars().flat_map(char::to_lowercase).flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect()
}

/// The keys of objects stay as they are.
fn fold(value: &Value) -> Value {
    if let Some(text) = value.as_str() {
        fold_text(text).into()
    } else if let Some(bytes) = value.as_bytes() {
        Value::from_bytes(bytes.to_ascii_lowercase())
    } else if let Some(items) = expr::iterate(value) {
        expr::list(items.map(|item| fold(&item)).collect())
    } else if expr::is_object(value) {
        Value::from_object(Folded(value.clone()))
    } else {
        value.clone()
    }
}

/// An object whose fields are folded when they are read. A copy wouldn't find headers and columns in any letter case.
#[derive(Debug)]
struct Folded(Value);

impl Object for Folded {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        expr::child(&self.0, key).map(|field| fold(&field))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(expr::fields(&self.0).into_iter().flatten().map(|(key, _)| key).collect())
    }
}
