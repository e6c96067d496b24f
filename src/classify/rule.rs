//! The rule: accept a row whose score exceeds the cut, unless the guard rejects it.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Class;
use super::guard::{Edges, Guard, Wall};
use crate::data::{Censoring, Table};
use crate::error::{Error, Result, show};
use crate::expr::{Expr, Graph, Machine, Tape, Tier};
use crate::model::{Model, Scope, compiled};
use crate::{real, refuse};

/// What is compared with the cut.
#[derive(Clone, Serialize, Deserialize)]
pub enum Decision {
    /// The log-density of the good class, which is the only one.
    Tail,
    /// The log ratio of the good class to the mixture of the others, in these shares.
    Ratio { shares: Vec<f64> },
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// The good class, then each kind of defect. A class's place here is its *side*.
    pub classes: Vec<Class>,
    pub decision: Decision,
    #[serde(with = "real::one")]
    pub cut: f64,
    pub guard: Guard,
    /// Whether a row is judged by the readings that it has.
    pub ignores_gaps: bool,
}

/// What a rule can tell of each row.
#[derive(Clone, Copy, Hash)]
pub enum Reading {
    /// The ratio, but minus infinity where the guard rejects the row.
    Score,
    Ratio,
    /// The side of the likeliest kind of defect; 0 if none can make the row.
    Kind,
    /// 1, for a row that can be judged at all.
    Judged,
}

/// The rule's expressions for one row.
pub(super) struct Judgement<'a, 'g> {
    rule: &'a Rule,
    /// By side.
    pub scopes: Vec<Scope<'g>>,
    pub logs: Vec<Expr<'g>>,
    log_shares: Vec<Expr<'g>>,
    pub edges: Edges<'g>,
    /// True where every model's arguments are valid.
    pub is_valid: Expr<'g>,
}

/// A row that has no ratio is never accepted.
pub(super) fn or_rejected(ratio: Expr) -> Expr {
    ratio.equals(ratio).select(ratio, f64::NEG_INFINITY)
}

impl<'g> Judgement<'_, 'g> {
    /// Each kind's log-probability, among the `logs` of all the classes, weighted by its share.
    fn weighted(&self, logs: &[Expr<'g>]) -> Vec<Expr<'g>> {
        logs[1..].iter().zip(&self.log_shares).map(|(log, &share)| log.plus(share).gathered()).collect()
    }

    /// The log-probability of the bad class, from the `logs` of all the classes; 0 if there is none.
    pub fn bad(&self, logs: &[Expr<'g>]) -> Expr<'g> {
        let zero = logs[0].number(0.0);
        if logs.len() <= 2 {
            return logs.get(1).copied().unwrap_or(zero);
        }
        let terms = self.weighted(logs);
        // Without the floor, a row that no kind can make is NaN and not -inf.
        let top = terms.iter().fold(zero.number(f64::MIN), |top, &term| top.max(term));
        terms.iter().fold(zero, |sum, &term| sum + (term - top).exp()).ln() + top
    }

    /// NaN where both classes give a density of zero, or both an infinite one.
    pub fn ratio(&self) -> Expr<'g> {
        self.logs[0].plus(-self.bad(&self.logs)).gathered()
    }

    fn likeliest_kind(&self) -> Expr<'g> {
        let none = [0.0, f64::NEG_INFINITY].map(|x| self.logs[0].number(x));
        let better = |[kind, top]: [Expr<'g>; 2], (term, side): (Expr<'g>, u32)| {
            [top.lt(term).select(f64::from(side), kind), top.lt(term).select(term, top)]
        };
        self.weighted(&self.logs).into_iter().zip(1..).fold(none, better)[0]
    }

    pub fn read(&self, reading: Reading) -> Expr<'g> {
        match reading {
            Reading::Score => self.score(),
            Reading::Ratio => or_rejected(self.ratio()),
            Reading::Kind => self.likeliest_kind(),
            Reading::Judged => self.logs[0].number(1.0),
        }
    }

    /// `score`, but minus infinity where the guard rejects the row.
    pub fn guarded(&self, score: Expr<'g>) -> Expr<'g> {
        self.guarded_within(score, None)
    }

    /// The same, except for what can be left to `walls`.
    pub fn guarded_within(&self, score: Expr<'g>, walls: Option<&mut Vec<Wall<Expr<'g>>>>) -> Expr<'g> {
        let root = &self.rule.good().root;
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
        self.edges.clone().excess(&self.scopes[0], &self.rule.good().root)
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

/// Refuses two classes that have no ratio.
fn check_comparable(good: &Model, bad: &Model) -> Result<()> {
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
    Ok(())
}

impl Rule {
    /// `kinds` are the kinds of defect, each with a number in proportion to its share.
    pub fn new(good: Class, kinds: Vec<(Class, f64)>, cut: f64, guard: f64) -> Result<Self> {
        let (kinds, amounts): (Vec<Class>, Vec<f64>) = kinds.into_iter().unzip();
        let classes = [vec![good], kinds].concat();
        classes.iter().try_for_each(Class::check)?;
        classes[1..].iter().try_for_each(|bad| check_comparable(&classes[0].model, &bad.model))?;
        let classes = Class::sharing_levels(classes)?;
        let total = amounts.iter().sum::<f64>();
        if let Some(&amount) = amounts.iter().find(|&&amount| !(amount > 0.0 && amount / total > 0.0)) {
            refuse!(Argument, "a kind's share is {}; each must be positive and finite", show(amount));
        }
        let shares: Vec<f64> = amounts.iter().map(|amount| amount / total).collect();
        let decision = if shares.is_empty() { Decision::Tail } else { Decision::Ratio { shares } };
        if cut.is_nan() {
            refuse!(Argument, "cut is NaN; it must be a number");
        }
        if !(0.0..0.5).contains(&guard) {
            refuse!(Argument, "guard is {}; it must be a tail probability, from 0 to below 0.5", show(guard));
        }
        Ok(Self { guard: Guard::new(&classes[0], guard), classes, decision, cut, ignores_gaps: false })
    }

    /// The rule of its good class alone.
    pub(super) fn alone(&self) -> Self {
        Self { classes: self.classes[..1].to_vec(), decision: Decision::Tail, ..self.clone() }
    }

    pub(super) fn good(&self) -> &Model {
        &self.classes[0].model
    }

    pub(super) fn models(&self) -> Vec<&Model> {
        self.classes.iter().map(|class| &*class.model).collect()
    }

    /// Each kind's share of the bad class.
    pub fn shares(&self) -> &[f64] {
        if let Decision::Ratio { shares } = &self.decision { shares } else { &[] }
    }

    /// The sides that make up the good class or the bad one, each with its share of it.
    pub(super) fn sides(&self, is_good: bool) -> Vec<(usize, f64)> {
        if is_good { vec![(0, 1.0)] } else { (1..).zip(self.shares().iter().copied()).collect() }
    }

    /// Refuses a rule of one class, for a call that is `what`.
    pub fn require_bad(&self, what: &str) -> Result<()> {
        if self.shares().is_empty() {
            refuse!(
                Argument,
                "{what} needs a bad class, and this classifier has only the good one; give it a model of the defect, as in Classifier(sorter.good, bad)"
            );
        }
        Ok(())
    }

    /// The good model's columns, then the other covariates of the bad ones.
    pub fn columns(&self) -> Vec<&String> {
        let mut columns: Vec<&String> = self.good().columns.iter().collect();
        for model in &self.models()[1..] {
            for name in &model.columns[model.modelled..] {
                if !columns.contains(&name) {
                    columns.push(name);
                }
            }
        }
        columns
    }

    /// Where each of a model's columns stands among the rule's, if it does.
    pub(super) fn places(&self, model: &Model) -> Vec<Option<usize>> {
        if model.columns == self.good().columns {
            return (0..model.columns.len()).map(Some).collect();
        }
        let places: FxHashMap<&String, usize> = self.columns().into_iter().zip(0..).collect();
        model.columns.iter().map(|name| places.get(name).copied()).collect()
    }

    /// Decides the rule's part of a tape, along with its models.
    pub(super) fn key(&self) -> impl std::hash::Hash {
        (
            self.models()[1..].iter().map(|model| self.places(model)).collect::<Vec<_>>(),
            self.guard.key(),
            self.gaps(),
            self.classes[0].unshared.clone(),
        )
    }

    /// The inputs that [`Rule::judge`] adds to the constant tier.
    pub(super) fn inputs(&self) -> Vec<f64> {
        let log_shares = self.shares().iter().map(|&share| pxfm::f_log(share));
        self.classes.iter().flat_map(Class::inputs).chain(self.guard.inputs()).chain(log_shares).collect()
    }

    /// `row` is a scope whose columns are the rule's.
    pub(super) fn judge<'g>(&self, row: &Scope<'g>) -> Judgement<'_, 'g> {
        let scope = |(side, class): (usize, &Class)| {
            let places: Vec<usize> = self.places(&class.model).into_iter().flatten().collect();
            let modelled = || places[..class.model.modelled].iter();
            Scope {
                columns: places.iter().map(|&c| row.columns[c]).collect(),
                uppers: modelled().map(|&c| row.uppers[c]).collect(),
                kinds: modelled().map(|&c| row.kinds[c]).collect(),
                // The failure of one kind's quick formula would not show in the sum over several.
                trusting: row.trusting && (side == 0 || self.classes.len() == 2),
                gaps: row.gaps,
                ..class.scope(row.graph)
            }
        };
        let scopes: Vec<Scope> = self.classes.iter().enumerate().map(scope).collect();
        let (mut logs, valid): (Vec<Expr>, Vec<Expr>) =
            scopes.iter().zip(self.models()).map(|(scope, model)| log_probability(scope, model)).unzip();
        if row.gaps.is_some() {
            // With no reading at all, the ratio would be 1.
            logs[0] = self.can_judge(row).select(logs[0].gathered(), f64::NEG_INFINITY);
        }
        let is_valid = valid[1..].iter().fold(valid[0], |all, &own| all.and(own));
        let edges = self.guard.edges(row.graph);
        let log_shares = row.graph.inputs(Tier::Constant, self.shares().len());
        Judgement { rule: self, scopes, logs, log_shares, edges, is_valid }
    }

    /// The kinds of a row whose values are all exact.
    pub(super) fn exact(&self) -> Vec<Censoring> {
        vec![Censoring::Exact; self.good().modelled]
    }

    /// A scope whose columns are the rule's, in table 0.
    pub(super) fn row<'g>(&self, graph: &'g Graph, kinds: &[Censoring]) -> Scope<'g> {
        Scope {
            columns: vec![graph.number(0.0); self.columns().len()],
            gaps: self.gaps(),
            ..Scope::bare(graph, vec![], vec![])
        }
        .on(0, kinds)
    }

    /// Gives each row's `reading`; NaN where the row or an argument is bad.
    pub(super) fn scorer(&self, kinds: &[Censoring], reading: Reading) -> Machine {
        let tape = compiled(&self.models(), ("score", self.key(), kinds, reading), || {
            let graph = Graph::default();
            let row = self.row(&graph, kinds);
            let judgement = self.judge(&row);
            let is_sound = judgement.is_valid.and(self.can_judge(&row));
            Tape::new(&graph, &[], &[is_sound.select(judgement.read(reading), f64::NAN)])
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
