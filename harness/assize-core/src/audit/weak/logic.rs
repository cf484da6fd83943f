//! Formulas over unknown numbers, and whether one holds whatever the numbers are.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::Not;
use std::rc::Rc;

/// Past this many combinations of values, a formula isn't proven.
const MOST_COMBINATIONS: usize = 20_000;
/// Nor is one with more parts than this. [`Formula::choose`] uses its condition twice, so each nesting multiplies them.
const MOST_PARTS: usize = 10_000;

/// An unknown number. Those with different names are taken as independent, which can only make a proof fail.
#[derive(Clone, Debug)]
pub struct Unknown {
    pub name: Rc<str>,
    pub min: f64,
    pub max: f64,
    pub is_whole: bool,
}

impl Unknown {
    pub fn any(name: &str) -> Self {
        Self { name: name.into(), min: f64::NEG_INFINITY, max: f64::INFINITY, is_whole: false }
    }

    pub fn whole(name: &str, min: f64, max: f64) -> Self {
        Self { name: name.into(), min, max, is_whole: true }
    }

    /// A value in each stretch that the limits cut the range into, and each limit itself.
    fn candidates(&self, limits: &[f64]) -> Vec<f64> {
        let around = |limit: &f64| match self.is_whole {
            true => [limit.ceil() - 1.0, limit.floor(), limit.floor() + 1.0],
            false => [limit.next_down(), *limit, limit.next_up()],
        };
        let mut values: Vec<_> =
            limits.iter().flat_map(around).map(|value| value.max(self.min).min(self.max)).collect();
        values.sort_by(f64::total_cmp);
        values.dedup();
        values
    }
}

/// Which outcomes of a comparison make it true.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    Below,
    AtMost,
    Equal,
    AtLeast,
    Above,
}

impl Order {
    pub fn accepts(self, ordering: Option<Ordering>) -> bool {
        ordering.is_some_and(match self {
            Self::Below => Ordering::is_lt,
            Self::AtMost => Ordering::is_le,
            Self::Equal => Ordering::is_eq,
            Self::AtLeast => Ordering::is_ge,
            Self::Above => Ordering::is_gt,
        })
    }

    /// The same comparison, with its sides swapped.
    pub fn swapped(self) -> Self {
        match self {
            Self::Below => Self::Above,
            Self::AtMost => Self::AtLeast,
            Self::Equal => Self::Equal,
            Self::AtLeast => Self::AtMost,
            Self::Above => Self::Below,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Formula {
    Always(bool),
    Compare(Unknown, Order, f64),
    Not(Rc<Formula>),
    All(Rc<[Formula]>),
}

impl Formula {
    /// A statement of which nothing is known, except that it is the same wherever it has this name.
    pub fn opaque(name: &str) -> Self {
        Self::Compare(Unknown::whole(&format!("whether {name}"), 0.0, 1.0), Order::Equal, 1.0)
    }

    /// A constant, if the unknown's range alone decides the comparison.
    pub fn compare(unknown: Unknown, order: Order, limit: f64) -> Self {
        let outcomes: Vec<_> =
            unknown.candidates(&[limit]).iter().map(|value| order.accepts(value.partial_cmp(&limit))).collect();
        match outcomes.iter().all(|outcome| *outcome == outcomes[0]) {
            true => Self::Always(outcomes[0]),
            false => Self::Compare(unknown, order, limit),
        }
    }

    pub fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::All(parts.into_iter().collect())
    }

    pub fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        !Self::all(parts.into_iter().map(Not::not))
    }

    pub fn choose(self, then: Self, otherwise: Self) -> Self {
        Self::any([Self::all([self.clone(), then]), Self::all([!self, otherwise])])
    }

    /// Tries every combination of candidate values. They come from the formula's own limits, so no other value could give
    /// another outcome.
    pub fn always_holds(&self) -> bool {
        let mut room = MOST_PARTS;
        if !self.fits(&mut room) {
            return false;
        }
        let mut limits = BTreeMap::new();
        self.collect_limits(&mut limits);
        let candidates: Vec<_> =
            limits.iter().map(|(name, (unknown, limits))| (*name, unknown.candidates(limits))).collect();
        let count = candidates.iter().fold(1, |count: usize, (_, values)| count.saturating_mul(values.len()));
        let combination = |mut number: usize| {
            let mut chosen = BTreeMap::new();
            for (name, values) in &candidates {
                chosen.insert(*name, values[number % values.len()]);
                number /= values.len();
            }
            chosen
        };
        count <= MOST_COMBINATIONS && (0..count).all(|number| self.holds(&combination(number)))
    }

    /// Takes one from `room` for each use of a part, and stops when none is left.
    fn fits(&self, room: &mut usize) -> bool {
        if *room == 0 {
            return false;
        }
        *room -= 1;
        match self {
            Self::Always(_) | Self::Compare(..) => true,
            Self::Not(inner) => inner.fits(room),
            Self::All(parts) => parts.iter().all(|part| part.fits(room)),
        }
    }

    fn collect_limits<'a>(&'a self, limits: &mut BTreeMap<&'a str, (&'a Unknown, Vec<f64>)>) {
        match self {
            Self::Always(_) => {}
            Self::Compare(unknown, _, limit) => {
                limits.entry(&unknown.name).or_insert_with(|| (unknown, Vec::new())).1.push(*limit);
            }
            Self::Not(inner) => inner.collect_limits(limits),
            Self::All(parts) => parts.iter().for_each(|part| part.collect_limits(limits)),
        }
    }

    fn holds(&self, values: &BTreeMap<&str, f64>) -> bool {
        match self {
            Self::Always(truth) => *truth,
            Self::Compare(unknown, order, limit) => order.accepts(values[&*unknown.name].partial_cmp(limit)),
            Self::Not(inner) => !inner.holds(values),
            Self::All(parts) => parts.iter().all(|part| part.holds(values)),
        }
    }
}

impl Not for Formula {
    type Output = Self;

    fn not(self) -> Self {
        Self::Not(Rc::new(self))
    }
}
