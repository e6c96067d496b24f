//! A user's labelled table, less the columns and rows that can teach nothing, split by class.

use std::ops::Range;

use rand::seq::SliceRandom;
use rustc_hash::FxHashMap;

use crate::data::Level;
use crate::error::{Result, show};
use crate::math::moments::median;
use crate::parallel::Control;
use crate::random::Seed;
use crate::refuse;

/// The most numeric columns, and the most kinds of defect.
const MAX_COLUMNS: usize = 1000;
const MAX_KINDS: usize = 100;
/// A column of more levels than this, or than half its rows, names items and describes none.
const MAX_LEVELS: usize = 200;
/// The squares of values and of their differences must be floats.
const LARGEST: f64 = 1e140;
/// The rows that show how finely a column is read.
const GLANCE: usize = 1024;
/// Whole numbers are serial if chance would have given them so many more ties than they have.
const MISSING_TIES: f64 = 7.0;
/// A column that rises or falls throughout so many rows does so by design.
const ORDERED: usize = 12;
/// The outermost steps of a sorted measurement are at least so many times its usual one.
const THINNING: f64 = 3.0;

/// A column as it was given. A gap is NaN.
pub struct Given<'a> {
    pub name: String,
    pub values: &'a [f64],
    /// Those whose codes the values are, unless they are numbers.
    pub levels: Option<Vec<Level>>,
}

pub struct Labelled<'a> {
    pub columns: Vec<Given<'a>>,
    /// Whether the user chose the columns, so that no numeric one is taken for an identifier.
    pub is_chosen: bool,
    /// Each row's class, and how messages speak of each class. The first is the good one.
    pub sides: &'a [u32],
    pub classes: Vec<String>,
}

pub(super) struct Measurement {
    pub name: String,
    pub range: [f64; 2],
    /// The usual step between neighbouring values.
    pub resolution: f64,
}

pub(super) struct Factor {
    pub name: String,
    pub levels: Vec<Level>,
}

/// The rows of one class, in a random order.
pub(super) struct Rows {
    pub len: usize,
    /// By measurement.
    pub numbers: Vec<Vec<f64>>,
    /// By factor, each row's place among the levels.
    pub places: Vec<Vec<Option<u16>>>,
}

pub(super) struct Table {
    pub measurements: Vec<Measurement>,
    pub factors: Vec<Factor>,
    pub classes: Vec<Rows>,
    /// Columns, each with the reason.
    pub left_out: Vec<(String, &'static str)>,
}

enum Screened {
    Measurement(Measurement),
    Factor(Factor),
    LeftOut(&'static str),
}

/// The steps between the distinct `values`.
fn steps(mut values: Vec<f64>) -> Vec<f64> {
    values.sort_unstable_by(f64::total_cmp);
    values.windows(2).map(|pair| pair[1] - pair[0]).filter(|&step| step > 0.0).collect()
}

/// Whether the values number or date the rows. A table is often in the order of its labels, and such a
/// column would then sort it perfectly, and pass or fail every later part by its number.
fn is_identifier(values: &[f64]) -> bool {
    let (count, is_whole) = (values.len(), values.iter().all(|x| x.fract() == 0.0));
    if count >= ORDERED && (values.is_sorted_by(|a, b| a < b) || values.is_sorted_by(|a, b| a > b)) {
        // A table may also be sorted by a measurement, which thins out toward its ends as a clock does not.
        let (steps, outer) = (steps(values.to_vec()), (count / 50).max(3));
        let ends =
            steps[..outer].iter().chain(&steps[steps.len() - outer..]).sum::<f64>() / (2 * outer) as f64;
        if ends < THINNING * median(&steps) && (is_whole || count >= 4 * ORDERED) {
            return true;
        }
    }
    if !is_whole {
        return false;
    }
    // Readings that are `step` apart on average tie about once in `3 step` times, or more often.
    let steps = steps(values.to_vec());
    let ties = (count - 1 - steps.len()) as f64;
    steps.len() as f64 / (3.0 * median(&steps)) > MISSING_TIES + 10.0 * ties
}

fn screen(column: &Given, is_chosen: bool) -> Result<Screened> {
    let name = column.name.clone();
    let known: Vec<f64> = column.values.iter().copied().filter(|x| !x.is_nan()).collect();
    if known.is_empty() {
        return Ok(Screened::LeftOut("empty"));
    }
    let range = crate::math::moments::extremes(&known);
    Ok(match &column.levels {
        None if range[0] < -LARGEST || range[1] > LARGEST => {
            let row = column.values.iter().position(|x| x.abs() > LARGEST).unwrap_or(0);
            let value = show(column.values[row]);
            refuse!(Data, "column '{name}' has {value} at row {row}; values must be finite, and below 1e140")
        }
        // What differs only by rounding is the same reading.
        _ if range[1] - range[0] <= 4.0 * f64::EPSILON * range[0].abs() => Screened::LeftOut("constant"),
        Some(levels) if levels.len() > MAX_LEVELS.min(known.len().div_ceil(2)) => {
            Screened::LeftOut("identifier")
        }
        Some(levels) => Screened::Factor(Factor { name, levels: levels.clone() }),
        None if range[1] - range[0] < LARGEST.recip() => {
            refuse!(Data, "column '{name}' varies by less than 1e-140; give it in a smaller unit")
        }
        None if !is_chosen && is_identifier(&known) => Screened::LeftOut("identifier"),
        None => {
            let some = known.iter().step_by(known.len().div_ceil(GLANCE)).chain(&range);
            Screened::Measurement(Measurement {
                name,
                range,
                resolution: median(&steps(some.copied().collect())),
            })
        }
    })
}

impl Rows {
    /// Those in some `ranges` of them.
    pub fn pick(&self, ranges: &[Range<usize>]) -> Self {
        fn pick<T: Copy>(columns: &[Vec<T>], ranges: &[Range<usize>]) -> Vec<Vec<T>> {
            let pick = |column: &Vec<T>| {
                ranges.iter().map(|range| &column[range.clone()]).collect::<Vec<_>>().concat()
            };
            columns.iter().map(pick).collect()
        }
        let len = ranges.iter().map(Range::len).sum();
        Self { len, numbers: pick(&self.numbers, ranges), places: pick(&self.places, ranges) }
    }
}

impl Table {
    pub fn new(given: &Labelled, seed: Seed, control: &Control) -> Result<Self> {
        let (columns, len) = (&given.columns, given.sides.len());
        if given.classes.len() > 1 + MAX_KINDS {
            let kinds = given.classes.len() - 1;
            refuse!(Data, "the labels name {kinds} kinds of defect; the limit is {MAX_KINDS}");
        }
        let nanos = 20.0 * (len * columns.len()) as f64;
        let screened =
            control.map(columns.len(), nanos, || (), |(), c, _| screen(&columns[c], given.is_chosen))?;
        let mut this = Self { measurements: vec![], factors: vec![], classes: vec![], left_out: vec![] };
        let (mut numbers, mut codes) = (Vec::new(), Vec::new());
        for (column, screened) in columns.iter().zip(screened) {
            match screened {
                Screened::Measurement(own) => (this.measurements.push(own), numbers.push(column.values)).0,
                Screened::Factor(own) => (this.factors.push(own), codes.push(column.values)).0,
                Screened::LeftOut(reason) => this.left_out.push((column.name.clone(), reason)),
            }
        }
        this.check_columns()?;
        let mut members = vec![Vec::new(); given.classes.len()];
        for row in (0..len).filter(|&row| numbers.iter().chain(&codes).any(|column| !column[row].is_nan())) {
            members[given.sides[row] as usize].push(row);
        }
        for (side, (mut rows, name)) in members.into_iter().zip(&given.classes).enumerate() {
            if rows.len() < 2 {
                let count = ["no row", "only one row"][rows.len()];
                refuse!(
                    Data,
                    "{name} has {count} with a reading; a class needs two, so add rows, or merge or drop it"
                );
            }
            control.check()?;
            rows.shuffle(&mut seed.child("order").nth(side as u64).rng());
            let places = |(codes, factor): (&&[f64], &Factor)| {
                let places: FxHashMap<u64, u16> =
                    factor.levels.iter().map(|own| own.code().to_bits()).zip(0..).collect();
                rows.iter().map(|&row| places.get(&codes[row].to_bits()).copied()).collect()
            };
            this.classes.push(Rows {
                len: rows.len(),
                numbers: numbers.iter().map(|column| rows.iter().map(|&row| column[row]).collect()).collect(),
                places: codes.iter().zip(&this.factors).map(places).collect(),
            });
        }
        Ok(this)
    }

    fn check_columns(&self) -> Result<()> {
        if self.measurements.len() > MAX_COLUMNS {
            let count = self.measurements.len();
            refuse!(
                Data,
                "the table has {count} numeric columns; the limit is {MAX_COLUMNS}, so choose some with columns="
            );
        }
        if self.measurements.is_empty() && self.factors.is_empty() {
            let reasons: Vec<_> =
                self.left_out.iter().take(10).map(|(name, why)| format!("'{name}': {why}")).collect();
            refuse!(
                Data,
                "the table has no column to learn from ({}); name in columns= any numeric one that is no identifier",
                reasons.join(", ")
            );
        }
        Ok(())
    }
}
