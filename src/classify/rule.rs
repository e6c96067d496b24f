//! The rule: accept a row whose log likelihood ratio exceeds the cut, unless the guard rejects it.

use serde::{Deserialize, Serialize};

use super::Class;
use super::guard::{Edges, Guard, Wall};
use crate::error::{Error, Result, show};
use crate::expr::{Expr, Graph, Machine, Tape};
use crate::model::{Censoring, Model, Scope, Table, compiled};
use crate::{real, refuse};

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// The good class, then the bad.
    pub classes: [Class; 2],
    #[serde(with = "real::one")]
    pub cut: f64,
    pub guard: Guard,
}

/// The rule's expressions for one row. Pairs are of the good class and then the bad.
pub(super) struct Judgement<'a, 'g> {
    rule: &'a Rule,
    pub scopes: [Scope<'g>; 2],
    pub logs: [Expr<'g>; 2],
    pub edges: Edges<'g>,
    /// True where both models' arguments are valid.
    pub is_valid: Expr<'g>,
}

/// A row that has no ratio is never accepted.
pub(super) fn or_rejected(ratio: Expr) -> Expr {
    ratio.equals(ratio).select(ratio, f64::NEG_INFINITY)
}

impl<'g> Judgement<'_, 'g> {
    /// NaN where both classes give a density of zero, or both an infinite one.
    pub fn ratio(&self) -> Expr<'g> {
        self.logs[0].plus(-self.logs[1]).gathered()
    }

    /// `score`, but minus infinity where the guard rejects the row.
    pub fn guarded(&self, score: Expr<'g>) -> Expr<'g> {
        self.guarded_within(score, None)
    }

    /// The same, except for what can be left to `walls`.
    pub fn guarded_within(&self, score: Expr<'g>, walls: Option<&mut Vec<Wall<Expr<'g>>>>) -> Expr<'g> {
        let root = &self.rule.models()[0].root;
        if self.rule.guard.is_on() {
            self.edges.clone().fenced(&self.scopes[0], root, score, walls)
        } else {
            score
        }
    }

    /// What is compared with the cut: the ratio, or minus infinity for a row that is never accepted.
    pub fn score(&self) -> Expr<'g> {
        self.guarded(or_rejected(self.ratio()))
    }

    /// `value`, with NaN wherever a closer look is needed to tell that the arguments are valid.
    pub fn if_valid(&self, value: Expr<'g>) -> Expr<'g> {
        if self.is_valid.varies() { self.is_valid.select(value, f64::NAN) } else { value }
    }

    /// How far out the row lies in the good class, as the guard measures it.
    pub fn excess(&self) -> Expr<'g> {
        self.edges.clone().excess(&self.scopes[0], &self.rule.models()[0].root)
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

impl Rule {
    pub fn new(classes: [Class; 2], cut: f64, guard: f64) -> Result<Self> {
        classes.iter().try_for_each(Class::check)?;
        let [good, bad] = classes.each_ref().map(|class| &*class.model);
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
        if cut.is_nan() {
            refuse!(Argument, "cut is NaN; it must be a number");
        }
        if !(0.0..0.5).contains(&guard) {
            refuse!(Argument, "guard is {}; it must be a tail probability, from 0 to below 0.5", show(guard));
        }
        Ok(Self { guard: Guard::new(&classes[0], guard), classes, cut })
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
        (self.places(self.models()[1]), self.guard.key())
    }

    /// The inputs that [`Rule::judge`] adds to the constant tier.
    pub(super) fn inputs(&self) -> Vec<f64> {
        self.classes.iter().flat_map(Class::inputs).chain(self.guard.inputs()).collect()
    }

    /// `row` is a scope whose columns are the rule's.
    pub(super) fn judge<'g>(&self, row: &Scope<'g>) -> Judgement<'_, 'g> {
        let scopes = self.classes.each_ref().map(|class| {
            let places: Vec<usize> = self.places(&class.model).into_iter().flatten().collect();
            let modelled = || places[..class.model.modelled].iter();
            Scope {
                columns: places.iter().map(|&c| row.columns[c]).collect(),
                uppers: modelled().map(|&c| row.uppers[c]).collect(),
                kinds: modelled().map(|&c| row.kinds[c]).collect(),
                trusting: row.trusting,
                ..class.scope(row.graph)
            }
        });
        let [good, bad] = [0, 1].map(|k| log_probability(&scopes[k], self.models()[k]));
        let edges = self.guard.edges(row.graph);
        Judgement { rule: self, scopes, logs: [good.0, bad.0], edges, is_valid: good.1.and(bad.1) }
    }

    /// The kinds of a row whose values are all exact.
    pub(super) fn exact(&self) -> Vec<Censoring> {
        vec![Censoring::Exact; self.models()[0].modelled]
    }

    /// A scope whose columns are the rule's, in table 0.
    pub(super) fn row<'g>(&self, graph: &'g Graph, kinds: &[Censoring]) -> Scope<'g> {
        Scope { columns: vec![graph.number(0.0); self.columns().len()], ..Scope::bare(graph, vec![], vec![]) }
            .on(0, kinds)
    }

    /// Gives each row's score, or with `guarded` off its ratio; NaN where the row or an argument is bad.
    pub(super) fn scorer(&self, kinds: &[Censoring], guarded: bool) -> Machine {
        let tape = compiled(&self.models(), ("score", self.key(), kinds, guarded), || {
            let graph = Graph::default();
            let row = self.row(&graph, kinds);
            let judgement = self.judge(&row);
            let present =
                row.columns.iter().enumerate().filter(|(c, _)| kinds.get(*c) != Some(&Censoring::Absent));
            let is_sound =
                present.fold(judgement.is_valid, |all, (_, x)| all.and(x.within(f64::MIN, f64::MAX)));
            Tape::new(
                &graph,
                &[],
                &[is_sound.select(
                    if guarded { judgement.score() } else { or_rejected(judgement.ratio()) },
                    f64::NAN,
                )],
            )
        });
        Machine::new(&tape, &self.inputs())
    }

    /// The error behind a NaN score, among rows whose values are all finite.
    pub(super) fn explain(&self, columns: &[&[f64]], row: usize, number: Option<usize>) -> Error {
        let blame = |class: &Class| {
            let own =
                self.places(&class.model).into_iter().flatten().map(|c| vec![columns[c][row]]).collect();
            class.model.check_arguments(&class.values, &Table::of(own)).err()
        };
        let text = self
            .classes
            .iter()
            .find_map(blame)
            .map_or("the log ratio cannot be computed".into(), |error| error.to_string());
        let place = number.map_or(" at a simulated row".into(), |number| format!(" at row {number}"));
        Error::Model(text.replace(" at row 0", &place))
    }
}
