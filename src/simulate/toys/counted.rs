//! Toys that are drawn as frequency tables, at a cost that does not grow with their counts.
//!
//! Each row of the design is then a stratum: some units that share their covariates and their limits.

use serde::{Deserialize, Serialize};

use super::draw::{Toy, multinomial, splits};
use crate::data::{Dataset, Level, Observations};
use crate::error::Result;
use crate::expr::{Graph, Machine, Rows, Tape};
use crate::family::Side;
use crate::math::simd::*;
use crate::model::{Model, Scope, compiled};
use crate::parallel::Control;
use crate::random::{Seed, binomial};
use crate::simulate::ToySpec;
use crate::vectorized;

/// A table pays if it has at most this share of the rows that it stands for.
const WORTHWHILE: f64 = 0.25;
/// The most values among the outcomes that are listed.
const MAX_LISTED: f64 = 2e7;
/// The probability of the outcomes that may go unlisted, which is near that of rounding.
const UNLISTED: f64 = 1e-12;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Counted {
    /// The units in each stratum.
    pub units: Vec<f64>,
    /// For discrete columns, each stratum's outcomes. Without them, there is one column, most of whose
    /// units survive to their limits: only the failures are drawn.
    outcomes: Option<Vec<Outcomes>>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Outcomes {
    /// Each modelled column's value in each outcome.
    columns: Vec<Vec<f64>>,
    /// The [`splits`] of their probabilities.
    splits: Vec<Vec<f64>>,
}

/// Every combination of each column's first `sizes` values, by columns. Those are its levels, or the whole numbers.
fn grid(truth: &Model, sizes: &[usize]) -> Vec<Vec<f64>> {
    let cells: usize = sizes.iter().product();
    let column = |c: usize| {
        let values: Vec<f64> = match truth.levels(c) {
            Some(levels) => levels.iter().map(Level::code).collect(),
            None => (0..sizes[c]).map(|k| k as f64).collect(),
        };
        let stride: usize = sizes[..c].iter().product();
        (0..cells).map(|cell| values[cell / stride % sizes[c]]).collect()
    };
    (0..sizes.len()).map(column).collect()
}

impl ToySpec {
    /// The truth's covariates in these strata.
    fn covariates_at(&self, strata: impl Iterator<Item = usize> + Clone) -> Result<Vec<Vec<f64>>> {
        let column = |name: &String| {
            let values = &self.given[self.covariate(name)?].1;
            Ok(strata.clone().map(|stratum| values[stratum]).collect())
        };
        self.truth.columns[self.truth.modelled..].iter().map(column).collect()
    }

    /// Makes its toys frequency tables with these `units` in each stratum, if that can be done and pays.
    pub(crate) fn count(&mut self, units: &[f64]) -> Result<bool> {
        let most = WORTHWHILE * units.iter().sum::<f64>();
        if self.limits.iter().any(|limits| limits.bins.is_some()) {
            return Ok(false);
        }
        let are_seen =
            self.limits.iter().flat_map(|own| own.censoring.sides()).all(|side| side.unseen.is_empty());
        if are_seen && let Some(outcomes) = self.outcomes(units.len(), most)? {
            self.counted = Some(Counted { units: units.into(), outcomes: Some(outcomes) });
        } else if self.has_few_failures(units, most)? {
            // Each unit whose limit is unseen draws its own.
            let right = &self.limits[0].censoring.right;
            let times = |row: usize| if right.is_seen(row) { 1.0 } else { units[row] };
            let times: Vec<f64> = (0..units.len()).map(times).collect();
            let each = units
                .iter()
                .zip(&times)
                .flat_map(|(all, &times)| std::iter::repeat_n(all / times, times as usize));
            self.counted = Some(Counted { units: each.collect(), outcomes: None });
            self.repeat_rows(&times);
        }
        Ok(self.counted.is_some())
    }

    /// Lists what each stratum can give, if the columns are discrete and that takes at most `most` rows.
    fn outcomes(&self, strata: usize, most: f64) -> Result<Option<Vec<Outcomes>>> {
        let truth = &self.truth;
        let mut sizes: Vec<usize> =
            (0..truth.modelled).map(|c| truth.levels(c).map_or(2, <[_]>::len)).collect();
        let counts: Vec<usize> = (0..truth.modelled).filter(|&c| truth.levels(c).is_none()).collect();
        let most = most.min(MAX_LISTED / truth.columns.len() as f64);
        let is_discrete = (0..truth.modelled).all(|c| truth.is_discrete(c));
        while is_discrete && sizes.iter().map(|&size| size as f64).product::<f64>() * strata as f64 <= most {
            let (grid, cells) = (grid(truth, &sizes), sizes.iter().product::<usize>());
            let mut columns: Vec<Vec<f64>> = grid.iter().map(|column| column.repeat(strata)).collect();
            columns.extend(self.covariates_at((0..strata * cells).map(|row| row / cells))?);
            let data = Dataset::new(truth, &Observations::plain(columns.iter().map(|column| &column[..])))?;
            let logs = truth.log_probabilities(&self.values, &data, 0, &Control::serial())?;
            if logs.iter().any(|log| log.is_nan()) {
                return Err(truth.explain_nan(&self.values, &data));
            }
            let chances: Vec<f64> = logs.into_iter().map(pxfm::f_exp).collect();
            if chances.chunks(cells).all(|own| own.iter().sum::<f64>() > 1.0 - UNLISTED) {
                return Ok(Some(chances.chunks(cells).map(|own| Outcomes::of(&grid, own)).collect()));
            }
            // A column whose last value is impossible has no more, unless that is so of all.
            let is_open = |c: usize| {
                columns[c]
                    .iter()
                    .zip(&chances)
                    .any(|(&x, &chance)| x + 1.0 == sizes[c] as f64 && chance > 0.0)
            };
            let open: Vec<usize> = counts.iter().copied().filter(|&c| is_open(c)).collect();
            if counts.is_empty() {
                break;
            }
            for &c in if open.is_empty() { &counts } else { &open } {
                sizes[c] += sizes[c].div_ceil(2);
            }
        }
        Ok(None)
    }

    /// Whether it is one column, censored on the right alone, of whose units at most `most` need a row.
    fn has_few_failures(&self, units: &[f64], most: f64) -> Result<bool> {
        let [limits] = &self.limits[..] else { return Ok(false) };
        let [left, right] = limits.censoring.sides();
        if !left.limits.is_empty() || right.limits.is_empty() {
            return Ok(false);
        }
        let least = (0..units.len()).map(|row| right.limits[row.min(right.limits.len() - 1)]).collect();
        let chances = self.by_stratum(false, least, 0..units.len())?;
        let rows = |row: usize| if right.is_seen(row) { 1.0 + units[row] * chances[row] } else { units[row] };
        Ok((0..units.len()).map(rows).sum::<f64>() <= most.min(MAX_LISTED))
    }

    /// The one column's lower tail at each of `points`, or else its quantile, each in its own stratum.
    fn by_stratum(
        &self,
        is_quantile: bool,
        points: Vec<f64>,
        strata: impl Iterator<Item = usize> + Clone,
    ) -> Result<Vec<f64>> {
        let tape = compiled(&[&self.truth], ("strata", is_quantile), || {
            let graph = Graph::default();
            let scope = Scope::new(&graph, &self.truth);
            let (part, x) = (&self.truth.root.factors()[0], scope.columns[0]);
            let answer = match is_quantile {
                true => scope.quantile(part, x, Side::Lower),
                false => x
                    .within(f64::MIN, f64::MAX)
                    .select(scope.tail(part, x, Side::Lower, false), graph.number(0.0).lt(x)),
            };
            Tape::new(&graph, &[], &[answer])
        });
        let (mut answers, given) = (vec![0.0; points.len()], self.covariates_at(strata)?);
        let rows = Rows::new([&points].into_iter().chain(&given).map(|column| &column[..]), points.len());
        let mut machine = Machine::new(&tape, &self.truth.inputs(&self.values));
        machine.fill(&rows, Seed(0), &mut [&mut answers], &Control::serial())?;
        Ok(answers)
    }

    /// Draws a toy with these `units` in each stratum.
    pub(crate) fn draw_table(
        &self,
        counted: &Counted,
        units: &[f64],
        toy: &mut Toy,
        seed: Seed,
    ) -> Result<()> {
        toy.counts.clear();
        toy.columns.iter_mut().flatten().for_each(Vec::clear);
        let strata = match &counted.outcomes {
            Some(outcomes) => self.draw_outcomes(outcomes, units, toy, seed),
            None => self.draw_failures(units, toy, seed)?,
        };
        let column =
            |(_, values): &(String, Vec<f64>)| strata.iter().map(|&stratum| values[stratum]).collect();
        toy.given = self.given.iter().map(column).collect();
        Ok(())
    }

    /// Gives the stratum of each of the toy's rows.
    fn draw_outcomes(&self, outcomes: &[Outcomes], units: &[f64], toy: &mut Toy, seed: Seed) -> Vec<usize> {
        let (mut strata, mut counts) = (Vec::new(), Vec::new());
        for (stratum, (Outcomes { columns, splits }, &units)) in outcomes.iter().zip(units).enumerate() {
            multinomial(units, splits, columns[0].len(), seed.nth(stratum as u64), &mut counts);
            for (outcome, &count) in counts.iter().enumerate().filter(|(_, count)| **count > 0.0) {
                toy.columns.iter_mut().zip(columns).for_each(|([own, _], all)| own.push(all[outcome]));
                toy.counts.push(count);
                strata.push(stratum);
            }
        }
        for (limits, column) in
            self.limits.iter().zip(&mut toy.columns).filter(|(own, _)| !own.censoring.is_none())
        {
            limits.censoring.apply(column, |row| strata[row], seed);
        }
        strata
    }

    /// The same: a row for the survivors of each stratum, and then one for each failure.
    fn draw_failures(&self, units: &[f64], toy: &mut Toy, seed: Seed) -> Result<Vec<usize>> {
        let right = &self.limits[0].censoring.right;
        let penalty = right.penalty(seed.child("limits"));
        let limits: Vec<f64> = (0..units.len()).map(|stratum| right.limit(stratum, &penalty)).collect();
        let chances = self.by_stratum(false, limits.clone(), 0..units.len())?;
        let failures = binomials(units, &chances, seed.child("failures"));
        let failed: Vec<usize> = failures
            .iter()
            .enumerate()
            .flat_map(|(stratum, &count)| std::iter::repeat_n(stratum, count as usize))
            .collect();
        let mut levels = vec![0.0; failed.len()];
        seed.child("lives").stream(0).uniforms(&mut levels);
        levels.iter_mut().zip(&failed).for_each(|(level, &stratum)| *level *= chances[stratum]);
        let lives = self.by_stratum(true, levels, failed.iter().copied())?;

        let surviving: Vec<usize> =
            (0..units.len()).filter(|&stratum| failures[stratum] < units[stratum]).collect();
        let [low, high] = &mut toy.columns[0];
        low.extend(surviving.iter().map(|&stratum| limits[stratum]).chain(lives.iter().copied()));
        high.extend(surviving.iter().map(|_| f64::INFINITY).chain(lives));
        toy.counts.extend(surviving.iter().map(|&stratum| units[stratum] - failures[stratum]));
        toy.counts.resize(low.len(), 1.0);
        Ok([surviving, failed].concat())
    }
}

impl Outcomes {
    /// Those of a grid that have any chance to speak of.
    fn of(grid: &[Vec<f64>], chances: &[f64]) -> Self {
        let kept = |values: &[f64]| {
            values
                .iter()
                .zip(chances)
                .filter(|(_, chance)| **chance > UNLISTED * UNLISTED)
                .map(|(x, _)| *x)
                .collect()
        };
        Self { columns: grid.iter().map(|column| kept(column)).collect(), splits: splits(kept(chances)) }
    }
}

fn binomials(trials: &[f64], chances: &[f64], seed: Seed) -> Vec<f64> {
    let padded =
        |values: &[f64]| -> Lanes { std::array::from_fn(|lane| values.get(lane).copied().unwrap_or(0.0)) };
    let mut counts = Vec::with_capacity(trials.len() + LANES);
    vectorized!(simd => {
        let mut generator = seed.stream(0).open(simd);
        for (trials, chances) in trials.chunks(LANES).zip(chances.chunks(LANES)) {
            let (trials, chances) = (load(simd, &padded(trials)), load(simd, &padded(chances)));
            counts.extend(binomial(&mut generator, trials, chances).to_array());
        }
    });
    counts.truncate(trials.len());
    counts
}
