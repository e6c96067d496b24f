//! The rule: accept a row whose log likelihood ratio exceeds the cut, unless a guard rejects it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, show};
use crate::expr::{BLOCK, Expr, Graph, Machine, Rows, Tape, Tier};
use crate::fit::Estimates;
use crate::math::simd::*;
use crate::model::{Column, Dataset, Group, Kind, Model, Observations, Scope, compiled};
use crate::parallel::Control;
use crate::random::Seed;
use crate::{real, refuse, vectorized};

/// A row beyond this tail of both models belongs to neither.
const NEITHER: f64 = 1e-14;

/// A model with values for its parameters, and their uncertainty if they were fitted.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Class {
    pub model: Arc<Model>,
    pub fit: Option<Estimates>,
    /// Whether the values are taken as exact.
    pub is_exact: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// The good class, then the bad.
    pub classes: [Class; 2],
    #[serde(with = "real::one")]
    pub cut: f64,
    pub guard: f64,
}

impl Class {
    pub fn values(&self) -> &[f64] {
        self.fit.as_ref().map_or(&[], |fit| &fit.values)
    }

    /// The same model, known to have these values.
    pub fn at(&self, values: Vec<f64>) -> Self {
        let fit = self.fit.as_ref().map(|fit| Estimates { values, ..fit.clone() });
        Self { model: self.model.clone(), fit, is_exact: true }
    }

    pub fn check(&self) -> Result<()> {
        match &self.fit {
            None => self.model.require_fixed()?,
            Some(fit) if fit.is_for(self.model.parameters.len()) => self.model.at(&fit.values).map(drop)?,
            Some(_) => refuse!(Model, "a class's estimates do not match its model"),
        }
        let has_columns = self.model.root.args().iter().any(|arg| arg.columns().count() > 0);
        if has_columns {
            Ok(())
        } else {
            self.model.check_arguments(self.values(), &Group::of(vec![vec![0.0]; self.model.columns.len()]))
        }
    }
}

/// The rule's expressions for one row.
pub(super) struct Judgement<'g> {
    /// NaN where both classes give a density of zero, or both an infinite one.
    pub ratio: Expr<'g>,
    pub is_guarded: Expr<'g>,
    /// True wherever `is_guarded` is, and cheaper.
    pub is_unusual: Expr<'g>,
    /// True where both models' arguments are valid.
    pub is_valid: Expr<'g>,
}

impl<'g> Judgement<'g> {
    /// The ratio, with NaN wherever a closer look is needed to tell that it is valid.
    pub fn quick_ratio(&self) -> Expr<'g> {
        if self.is_valid.varies() { self.is_valid.select(self.ratio, f64::NAN) } else { self.ratio }
    }

    /// What is compared with the cut: the ratio, or minus infinity for a row that is never accepted.
    pub fn score(&self) -> Expr<'g> {
        self.is_guarded.select(f64::NEG_INFINITY, self.plain_ratio())
    }

    fn plain_ratio(&self) -> Expr<'g> {
        self.ratio.equals(self.ratio).select(self.ratio, f64::NEG_INFINITY)
    }
}

/// A class's log-probability, and whether it is valid. Past a column that is impossible, later
/// columns' arguments need not be.
fn log_probability<'g>(scope: &Scope<'g>, model: &Model) -> (Expr<'g>, Expr<'g>) {
    let (mut log, mut is_valid) = (scope.number(0.0), scope.number(1.0));
    for part in model.root.factors() {
        let (own, holds) = (scope.log_probability(part), scope.valid(part));
        if holds.varies() && !scope.trusting {
            let is_over = log.gathered().equals(f64::NEG_INFINITY);
            (log, is_valid) = (log.plus(is_over.select(0.0, own)), is_valid.and(holds.or(is_over)));
        } else {
            (log, is_valid) = (log.plus(own), is_valid.and(holds));
        }
    }
    (log, is_valid)
}

/// Decides a block by its ratios, and tells whether those were enough.
fn decide(ratios: &[Lanes], is_unusual: &[Lanes], cut: f64, out: &mut [bool]) -> bool {
    /// The eight truth values of each byte.
    static SPREAD: [[bool; LANES]; 256] = {
        let (mut table, mut i) = ([[false; LANES]; 256], 0);
        while i < 256 * LANES {
            table[i / LANES][i % LANES] = (i / LANES) >> (i % LANES) & 1 == 1;
            i += 1;
        }
        table
    };
    let mut accepted = [[false; LANES]; BLOCK / LANES];
    let is_enough = vectorized!(simd => {
        let mut doubt = Bits::splat(simd, 0);
        for i in 0..ratios.len() {
            let ratio = load(simd, &ratios[i]);
            let passes = ratio.simd_gt(cut);
            accepted[i] = SPREAD[passes.to_bitmask() as u8 as usize];
            // Zero times a finite number has no bit set but the sign.
            doubt |= bits_of(passes.select(load(simd, &is_unusual[i]), splat(simd, 0.0))) | bits_of(ratio * 0.0);
        }
        (doubt << 1).simd_eq(0).all_true()
    });
    out.copy_from_slice(&accepted.as_flattened()[..out.len()]);
    is_enough
}

impl Rule {
    pub fn check(&self) -> Result<()> {
        self.classes.iter().try_for_each(Class::check)?;
        let [good, bad] = self.models();
        let kinds = |model: &Model| {
            let mut kinds: Vec<_> =
                (0..model.modelled).map(|c| (model.columns[c].clone(), model.is_discrete(c))).collect();
            kinds.sort();
            kinds.into_iter().unzip::<_, _, Vec<_>, Vec<_>>()
        };
        let ((ours, our_kinds), (theirs, their_kinds)) = (kinds(good), kinds(bad));
        if ours != theirs {
            refuse!(
                Model,
                "the good class models columns {ours:?} and the bad {theirs:?}; they must model the same ones"
            );
        }
        if let Some(c) = (0..ours.len()).find(|&c| our_kinds[c] != their_kinds[c]) {
            let c = good.columns.iter().position(|name| *name == ours[c]).unwrap_or(0);
            refuse!(
                Model,
                "{} is discrete in one class and continuous in the other; a mass and a density have no ratio",
                good.label(c)
            );
        }
        if self.cut.is_nan() {
            refuse!(Argument, "cut is NaN; it must be a number");
        }
        if !(0.0..0.5).contains(&self.guard) {
            refuse!(
                Argument,
                "guard is {}; it must be a tail probability, from 0 to below 0.5",
                show(self.guard)
            );
        }
        Ok(())
    }

    pub(super) fn models(&self) -> [&Model; 2] {
        self.classes.each_ref().map(|class| &*class.model)
    }

    /// The good model's columns, then the bad one's other covariates.
    pub fn columns(&self) -> Vec<&String> {
        let [good, bad] = self.models();
        good.columns.iter().chain(bad.columns.iter().filter(|name| !good.columns.contains(name))).collect()
    }

    /// Where each of a model's columns stands among the rule's, if it does.
    pub(super) fn places(&self, model: &Model) -> Vec<Option<usize>> {
        let columns = self.columns();
        model.columns.iter().map(|name| columns.iter().position(|known| *known == name)).collect()
    }

    /// Decides the rule's part of a tape, along with its models.
    pub(super) fn key(&self) -> impl std::hash::Hash {
        (self.places(self.models()[1]), self.guard > 0.0)
    }

    /// The inputs that [`Rule::judge`] adds to the constant tier.
    pub(super) fn inputs(&self) -> Vec<f64> {
        self.classes.iter().flat_map(|class| class.model.inputs(class.values())).chain([self.guard]).collect()
    }

    /// `row` is a scope whose columns are the rule's.
    pub(super) fn judge<'g>(&self, row: &Scope<'g>) -> Judgement<'g> {
        let (graph, [good, bad]) = (row.graph, self.models());
        let scopes = [good, bad].map(|model| {
            let places: Vec<usize> = self.places(model).into_iter().flatten().collect();
            let modelled = || places[..model.modelled].iter();
            Scope {
                columns: places.iter().map(|&c| row.columns[c]).collect(),
                uppers: modelled().map(|&c| row.uppers[c]).collect(),
                kinds: modelled().map(|&c| row.kinds[c]).collect(),
                trusting: row.trusting,
                ..Scope::new(graph, model)
            }
        });
        let guard = graph.inputs(Tier::Constant, 1)[0];
        let ((good_log, good_is_valid), (bad_log, bad_is_valid)) =
            (log_probability(&scopes[0], good), log_probability(&scopes[1], bad));
        let is_far = scopes[0]
            .beyond(&good.root, graph.number(NEITHER))
            .and(scopes[1].beyond(&bad.root, graph.number(NEITHER)));
        let is_unsupported = match self.guard > 0.0 {
            true => bad_log.gathered().equals(f64::NEG_INFINITY).and(scopes[0].beyond(&good.root, guard)),
            false => graph.number(0.0),
        };
        Judgement {
            ratio: good_log.plus(-bad_log).gathered(),
            is_guarded: is_far.or(is_unsupported),
            is_unusual: scopes[0].beyond(&good.root, guard.max(NEITHER)),
            is_valid: good_is_valid.and(bad_is_valid),
        }
    }

    /// A scope whose columns are the rule's, in table 0.
    pub(super) fn row<'g>(&self, graph: &'g Graph, kinds: &[Kind]) -> Scope<'g> {
        Scope { columns: vec![graph.number(0.0); self.columns().len()], ..Scope::bare(graph, vec![], vec![]) }
            .on(0, kinds)
    }

    /// Gives each row's score, or with `guarded` off its ratio; NaN where the row or an argument is bad.
    pub(super) fn scorer(&self, kinds: &[Kind], guarded: bool) -> Machine {
        let tape = compiled(&self.models(), ("score", self.key(), kinds, guarded), || {
            let graph = Graph::default();
            let row = self.row(&graph, kinds);
            let judgement = self.judge(&row);
            let present =
                row.columns.iter().enumerate().filter(|(c, _)| kinds.get(*c) != Some(&Kind::Absent));
            let is_sound =
                present.fold(judgement.is_valid, |all, (_, x)| all.and(x.within(f64::MIN, f64::MAX)));
            Tape::new(
                &graph,
                &[],
                &[is_sound
                    .select(if guarded { judgement.score() } else { judgement.plain_ratio() }, f64::NAN)],
            )
        });
        Machine::new(&tape, &self.inputs())
    }

    /// The error behind a NaN score, among rows whose values are all finite.
    pub(super) fn explain(&self, columns: &[&[f64]], row: usize, number: Option<usize>) -> Error {
        let blame = |class: &Class| {
            let own =
                self.places(&class.model).into_iter().flatten().map(|c| vec![columns[c][row]]).collect();
            class.model.check_arguments(class.values(), &Group::of(own)).err()
        };
        let text = self
            .classes
            .iter()
            .find_map(blame)
            .map_or("the log ratio cannot be computed".into(), |error| error.to_string());
        let place = number.map_or(" at a simulated row".into(), |number| format!(" at row {number}"));
        Error::Model(text.replace(" at row 0", &place))
    }

    /// Sets `out` to whether each row is accepted. Most blocks need only the ratio: the full rule runs
    /// on one with a ratio that is not finite, or with an unusual row that the ratio would accept.
    pub fn predict(&self, data: &Observations, out: &mut [bool], control: &Control) -> Result<()> {
        const PART: usize = 64 * BLOCK;
        let (good, plain) = (self.models()[0], |column: &Column| matches!(column, Column::Values(_)));
        let in_full = |out: &mut [bool]| {
            let mut scores = vec![0.0; out.len()];
            self.scores(data, true, &mut scores, control)?;
            out.iter_mut().zip(scores).for_each(|(is_accepted, score)| *is_accepted = score > self.cut);
            Ok(())
        };
        if !data.columns.iter().all(plain) {
            return in_full(out);
        }
        let kinds = vec![Kind::Exact; good.modelled];
        let tape = compiled(&self.models(), ("predict", self.key()), || {
            let graph = Graph::default();
            let row = Scope { trusting: true, ..self.row(&graph, &kinds) };
            let judgement = self.judge(&row);
            let ratio = row.columns[good.modelled..]
                .iter()
                .fold(judgement.quick_ratio(), |ratio, &x| x * 0.0 + ratio);
            Tape::new(&graph, &[], &[ratio, judgement.is_unusual])
        });
        let (rows, inputs) = (
            Rows::new(data.columns.iter().filter_map(|column| Some(column.limits()?[0])), out.len()),
            self.inputs(),
        );
        let init = || (Machine::new(&tape, &inputs), None);
        let nanos = tape.row_nanos() * out.len() as f64;
        let has_nan =
            control.map_parts(out.chunks_mut(PART), nanos, init, |(quick, full), part, out, _| {
                let mut has_nan = false;
                for (k, out) in out.chunks_mut(BLOCK).enumerate() {
                    let block = quick.block(&rows, part * PART + k * BLOCK);
                    if !decide(block.vectors(0), block.vectors(1), self.cut, out) {
                        let block = full
                            .get_or_insert_with(|| self.scorer(&kinds, true))
                            .block(&rows, part * PART + k * BLOCK);
                        out.iter_mut()
                            .zip(block.values(0))
                            .for_each(|(is_accepted, &score)| *is_accepted = score > self.cut);
                        has_nan |= block.values(0).iter().any(|score| score.is_nan());
                    }
                }
                Ok(has_nan)
            })?;
        if has_nan.contains(&true) { in_full(out) } else { Ok(()) }
    }

    /// Fills `out` with each row's score, or with `guarded` off its log ratio. A row with a missing
    /// or infinite value gets minus infinity if `data` drops such rows, and is else refused.
    pub fn scores(
        &self,
        data: &Observations,
        guarded: bool,
        out: &mut [f64],
        control: &Control,
    ) -> Result<()> {
        let ([good, bad], names) = (self.models(), self.columns());
        let lows: Vec<&[f64]> = data.columns.iter().filter_map(|column| Some(column.limits()?[0])).collect();
        if lows.len() < data.columns.len() {
            refuse!(Data, "a Histogram has no rows to classify");
        }
        let is_censored = |c: usize| matches!(data.columns[c], Column::Censored { .. });
        if (0..lows.len()).any(is_censored) {
            let columns = self.places(bad).into_iter().flatten().map(|c| data.columns[c]).collect();
            Dataset::new(
                bad,
                &Observations { columns, drop_missing: data.drop_missing, ..Observations::default() },
            )?;
            let sorted = Dataset::new(good, data)?;
            out.fill(f64::NEG_INFINITY);
            for (group, kinds) in sorted.groups.iter().zip(&sorted.layout.groups) {
                let mut scores = vec![0.0; group.len];
                self.scorer(kinds, guarded).fill(&group.rows(), Seed(0), &mut [&mut scores], control)?;
                scores.into_iter().enumerate().for_each(|(row, score)| out[group.row_number(row)] = score);
            }
        } else {
            let rows = Rows::new(lows.iter().copied(), out.len());
            if out.is_empty()
                || !self.scorer(&vec![Kind::Exact; good.modelled], guarded).fill(
                    &rows,
                    Seed(0),
                    &mut [out],
                    control,
                )?
            {
                return Ok(());
            }
        }
        for (row, score) in out.iter_mut().enumerate().filter(|(_, score)| score.is_nan()) {
            let Some(c) = (0..lows.len()).find(|&c| !lows[c][row].is_finite() && !is_censored(c)) else {
                return Err(self.explain(&lows, row, Some(row)));
            };
            let label = if good.is_table() { format!("column '{}'", names[c]) } else { good.label(c) };
            match lows[c][row] {
                _ if data.drop_missing => *score = f64::NEG_INFINITY,
                x if x.is_nan() => refuse!(
                    Data,
                    "{label} has a missing value at row {row}; remove it, or pass missing=\"reject\" to predict"
                ),
                x => refuse!(Data, "{label} has {} at row {row}; values must be finite", show(x)),
            }
        }
        Ok(())
    }
}
