//! The `includes` matcher: a deep subset, in which each wanted item of a list needs a separate item.

use std::collections::{HashMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::{Mismatch, Watch};
use crate::expr::{self, Ambiguous, Value};

pub fn includes(actual: &Value, wanted: &Value, watch: &Watch<'_>) -> Result<(), Mismatch> {
    let Some(Gap { mut keys, actual, wanted, lack }) = find_gap(actual, wanted, watch)? else { return Ok(()) };
    keys.reverse();
    let path = keys.iter().map(expr::to_text).collect::<Vec<_>>().join(".");
    let place = if path.is_empty() { "the value".to_owned() } else { format!("`{path}`") };
    Err(Mismatch::because(match lack {
        Lack::Key => format!("{place} has no `{wanted}`"),
        Lack::Item => format!("{place} has no item like {}", expr::json_text(&wanted)),
        Lack::Value => {
            let is_blank = (expr::is_list(&wanted) || expr::is_object(&wanted)) && is_empty(&wanted);
            let advice = if is_blank { "; to allow any content, check its `type` instead" } else { "" };
            format!("{place} is {}, not {}{advice}", expr::json_text(&actual), expr::json_text(&wanted))
        }
    }))
}

/// Where the actual value falls short.
struct Gap {
    /// The innermost first.
    keys: Vec<Value>,
    actual: Value,
    wanted: Value,
    lack: Lack,
}

enum Lack {
    Key,
    Item,
    Value,
}

fn is_empty(value: &Value) -> bool {
    expr::children(value).next().is_none()
}

/// An empty object or list wants an empty one, since as a subset it would check nothing.
fn find_gap(actual: &Value, wanted: &Value, watch: &Watch<'_>) -> Result<Option<Gap>, Mismatch> {
    watch.spend(1)?;
    let gap =
        |lack, wanted: &Value| Some(Gap { keys: Vec::new(), actual: actual.clone(), wanted: wanted.clone(), lack });
    if is_empty(wanted) || expr::describe(actual) != expr::describe(wanted) || Ambiguous::reason(actual).is_some() {
        return Ok(if expr::equal(actual, wanted) { None } else { gap(Lack::Value, wanted) });
    }
    for (key, wanted) in expr::fields(wanted).into_iter().flatten() {
        let Some(field) = expr::child(actual, &key) else { return Ok(gap(Lack::Key, &key)) };
        if let Some(mut gap) = find_gap(&field, &wanted, watch)? {
            gap.keys.push(key);
            return Ok(Some(gap));
        }
    }
    if let Some((items, sought)) = expr::items(actual).zip(expr::items(wanted)) {
        let mut matching = Matching::new(&items, &sought, watch);
        for (index, sought) in sought.iter().enumerate() {
            if !matching.assign(index)? {
                return Ok(gap(Lack::Item, sought));
            }
        }
    }
    Ok(None)
}

/// A bipartite matching between the sought items and the actual ones.
struct Matching<'a> {
    items: &'a [Value],
    sought: &'a [Value],
    watch: &'a Watch<'a>,
    /// For each leaf, the items that have it. The first group holds all items.
    groups: Vec<Group>,
    /// For each sought item, the smallest group that holds all the items that could fit it.
    group_of: Vec<usize>,
    /// For each item, the sought item that has taken it.
    owner: Vec<Option<usize>>,
}

#[derive(Default)]
struct Group {
    items: Vec<usize>,
    /// The items before this position are taken, and a taken item is never free again.
    taken: usize,
}

impl<'a> Matching<'a> {
    fn new(items: &'a [Value], sought: &'a [Value], watch: &'a Watch<'a>) -> Self {
        let mut groups = vec![Group { items: (0..items.len()).collect(), taken: 0 }];
        let mut group_of = vec![0; sought.len()];
        if sought.len() > 1 {
            let mut by_leaf = HashMap::new();
            for one in sought {
                leaves(one, 0, &mut |leaf| {
                    by_leaf.entry(leaf).or_insert_with(|| {
                        groups.push(Group::default());
                        groups.len() - 1
                    });
                });
            }
            for (at, item) in items.iter().enumerate() {
                leaves(item, 0, &mut |leaf| {
                    if let Some(group) = by_leaf.get(&leaf).filter(|group| groups[**group].items.last() != Some(&at)) {
                        groups[*group].items.push(at);
                    }
                });
            }
            for (one, smallest) in sought.iter().zip(&mut group_of) {
                leaves(one, 0, &mut |leaf| {
                    if groups[by_leaf[&leaf]].items.len() < groups[*smallest].items.len() {
                        *smallest = by_leaf[&leaf];
                    }
                });
            }
        }
        Self { items, sought, watch, groups, group_of, owner: vec![None; items.len()] }
    }

    fn fits(&self, item: usize, sought: usize) -> Result<bool, Mismatch> {
        Ok(find_gap(&self.items[item], &self.sought[sought], self.watch)?.is_none())
    }

    fn free_item(&mut self, sought: usize) -> Result<Option<usize>, Mismatch> {
        let group = &mut self.groups[self.group_of[sought]];
        while group.items.get(group.taken).is_some_and(|item| self.owner[*item].is_some()) {
            group.taken += 1;
        }
        let group = &self.groups[self.group_of[sought]];
        for &item in &group.items[group.taken..] {
            self.watch.spend(1)?;
            if self.owner[item].is_none() && self.fits(item, sought)? {
                return Ok(Some(item));
            }
        }
        Ok(None)
    }

    /// Finds an item for `sought[first]`, moving earlier choices elsewhere if that makes room.
    fn assign(&mut self, first: usize) -> Result<bool, Mismatch> {
        // For a sought item that would have to move: the item that it would give up, and to whom.
        let mut displaced: HashMap<usize, (usize, usize)> = HashMap::new();
        let mut pending = VecDeque::from([first]);
        while let Some(mut sought) = pending.pop_front() {
            if let Some(item) = self.free_item(sought)? {
                self.owner[item] = Some(sought);
                while let Some(&(item, taker)) = displaced.get(&sought) {
                    (self.owner[item], sought) = (Some(taker), taker);
                }
                return Ok(true);
            }
            for &item in &self.groups[self.group_of[sought]].items {
                self.watch.spend(1)?;
                // An equal sought item has no choices that this one lacks, so moving it can't help.
                if let Some(owner) = self.owner[item]
                    && !displaced.contains_key(&owner)
                    && !expr::equal(&self.sought[owner], &self.sought[sought])
                    && self.fits(item, sought)?
                {
                    displaced.insert(owner, (item, sought));
                    pending.push_back(owner);
                }
            }
        }
        Ok(false)
    }
}

/// Gives a hash for each scalar in `value` together with the keys above it. Positions in lists don't count.
fn leaves(value: &Value, path: u64, found: &mut dyn FnMut(u64)) {
    let below = |part: &Value| {
        let mut hasher = DefaultHasher::new();
        (path, expr::scalar_hash(part)).hash(&mut hasher);
        hasher.finish()
    };
    if let Some(fields) = expr::fields(value) {
        for (key, field) in fields {
            // Headers and a table's columns are found in any letter case.
            leaves(&field, below(&expr::to_text(&key).to_lowercase().into()), found);
        }
    } else if let Some(items) = expr::iterate(value) {
        items.for_each(|item| leaves(&item, path, found));
    } else {
        found(below(value));
    }
}
