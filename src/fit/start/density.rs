//! Starts for the parameters of a `Density`, from their units and the spread of its rows.

use super::loose::within;
use crate::error::Result;
use crate::fit::tolerances::DISTINCT;
use crate::model::{Model, Unit};
use crate::random::Stream;

/// The values tried for a place, and for any other parameter.
const PLACES: usize = 40;
const SIZES: usize = 7;
/// The share of the guesses that are negative, if a parameter may be.
const NEGATIVE: f64 = 0.3;

/// Where one parameter is likely to be.
pub(super) struct Hunch {
    pub parameter: usize,
    /// If it is in a shape: its unit, and the extremes and quartiles of the rows, in order.
    pub shape: Option<(Unit, [f64; 5])>,
}

/// Tries values of all the parameters, and gives the objective. It sets those that the others decide.
pub(super) type Judge<'a> = &'a mut dyn FnMut(&mut [f64]) -> Result<f64>;

impl Hunch {
    fn is_place(&self) -> bool {
        self.shape.is_some_and(|(unit, _)| unit.is_place)
    }

    /// The guess that a share `u` of all lie below. `pool` serves where the unit is not known.
    fn at(&self, model: &Model, pool: &[f64], u: f64) -> f64 {
        let (lower, upper) = (model.parameters[self.parameter].lower, model.parameters[self.parameter].upper);
        let Some((unit, marks)) = self.shape else { return self.among(model, pool, u) };
        let guess = if unit.is_place {
            let levels = [0.0, 0.28, 0.5, 0.72, 1.0];
            let k = levels[1..4].partition_point(|&level| level <= u);
            marks[k] + (marks[k + 1] - marks[k]) * (u - levels[k]) / (levels[k + 1] - levels[k])
        } else {
            let negative =
                if upper <= 0.0 { 1.0 } else { NEGATIVE * f64::from(lower < 0.0 && unit.power <= 0.0) };
            let (sign, size) = if u < negative {
                (-1.0, 1.0 - u / negative)
            } else {
                (1.0, (u - negative) / (1.0 - negative))
            };
            let spread =
                Some(marks[3] - marks[1]).filter(|&x| x > 0.0).unwrap_or((marks[4] - marks[0]) / 4.0);
            // Lengths run from a hundredth of the spread to three times it, and pure numbers from 0.1 to 10.
            let decades = if unit.power > 0.0 { 2.5 * size - 2.0 } else { 0.5 - 2.0 * size };
            match unit.power {
                0.0 if (upper - lower).is_finite() => f64::NAN,
                0.0 => 0f64.clamp(lower, upper) + sign * pxfm::f_exp10(2.0 * size - 1.0),
                power => sign * pxfm::f_pow(spread * pxfm::f_exp10(decades), power),
            }
        };
        match () {
            () if lower < guess && guess < upper => guess,
            () if (upper - lower).is_finite() => lower + (upper - lower) * (0.02 + 0.96 * u),
            () => self.among(model, pool, u),
        }
    }

    fn among(&self, model: &Model, pool: &[f64], u: f64) -> f64 {
        within(model, self.parameter, pool[(u * pool.len() as f64) as usize])
    }
}

/// Sets out from the mildest guesses, and then moves one parameter at a time to the best of its own.
/// With `random` it jumps to random guesses between the two, and moves only some.
pub(super) fn search_shapes(
    model: &Model,
    (hunches, pool): (&[Hunch], &[f64]),
    random: Option<&mut Stream>,
    judge: Judge,
    values: &mut [f64],
) -> Result<()> {
    let (mut best, mut trial) = (f64::NAN, values.to_vec());
    // Takes the changes if they do better than `bar`, which is NaN while nothing has had a value.
    let mut attempt = |changes: &mut dyn Iterator<Item = (&Hunch, f64)>, is_jump: bool| -> Result<bool> {
        trial.copy_from_slice(values);
        changes.for_each(|(hunch, value)| trial[hunch.parameter] = value);
        let value = Some(judge(&mut trial)?).filter(|value| value.is_finite()).unwrap_or(f64::NAN);
        if value < best - DISTINCT || best.is_nan() || is_jump && !value.is_nan() {
            best = value;
            values.copy_from_slice(&trial);
        }
        Ok(!best.is_nan())
    };
    for u in [0.65, NEGATIVE, 0.85, 0.45, 0.1] {
        let mut all =
            hunches.iter().map(|each| (each, each.at(model, pool, if each.is_place() { 0.5 } else { u })));
        if attempt(&mut all, false)? && random.is_some() {
            break;
        }
    }
    let is_random = random.is_some();
    let mut draws = vec![[0.5; 4]; hunches.len()];
    random.into_iter().for_each(|stream| stream.uniforms(draws.as_flattened_mut()));
    for (hunch, &[u, kind, ..]) in hunches.iter().zip(&draws).filter(|_| is_random) {
        // A unit may have been misread.
        let value = if kind < 0.1 { hunch.among(model, pool, u) } else { hunch.at(model, pool, u) };
        attempt(&mut [(hunch, value)].into_iter(), true)?;
    }
    // A narrow peak is found only once the background is about right.
    let mut turns: Vec<_> = hunches.iter().zip(&draws).filter(|(_, draw)| draw[2] < 0.7).collect();
    turns
        .sort_by_key(|(hunch, _)| (hunch.shape.is_none_or(|(unit, _)| unit.power >= 0.0), !hunch.is_place()));
    for &(hunch, draw) in turns.iter().cycle().take(turns.len() * if is_random { 1 } else { 2 }).take(200) {
        let count = if hunch.is_place() { PLACES } else { SIZES };
        for value in (0..count).map(|k| hunch.at(model, pool, (k as f64 + draw[3]) / count as f64)) {
            attempt(&mut [(hunch, value)].into_iter(), false)?;
        }
    }
    Ok(())
}
