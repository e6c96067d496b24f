//! A trial as a function of standard normals.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Points;
use super::components::{Path, narrowed};
use crate::classify::guard::Edges;
use crate::classify::rule::Judgement;
use crate::classify::trial::{Events, Trial};
use crate::error::Result;
use crate::expr::{Expr, Graph, Machine, Rows, Tape};
use crate::model::{Source, compiled};
use crate::parallel::Control;
use crate::random::Seed;

/// Heights below this are those of rows that have no ratio to follow.
const FAR: f64 = -1e200;

/// What a pilot follows on its way to the errors.
#[derive(Clone, Hash, PartialEq, Serialize, Deserialize)]
pub(super) enum Guide {
    /// The log ratio in favour of the other class, or of one of its components.
    /// A path that is not empty begins with the side of a class.
    Toward(Path),
    /// The guard's excess.
    Outward,
}

impl Guide {
    fn height<'g>(&self, trial: &Trial, judgement: &Judgement<'_, 'g>) -> Expr<'g> {
        let Self::Toward(path) = self else { return judgement.excess() };
        let (models, [good, bad]) =
            (trial.rule.models(), [judgement.logs[0], judgement.bad(&judgement.logs)]);
        let goals: Vec<_> = match path.split_first() {
            Some((&side, rest)) => vec![(&judgement.scopes[side], narrowed(&models[side].root, rest))],
            None => (trial.rule.sides(!trial.is_good).into_iter())
                .map(|(side, _)| (&judgement.scopes[side], models[side].root.clone()))
                .collect(),
        };
        let (own, whole) = if trial.is_good { (good, bad) } else { (bad, good) };
        let other = if let [(scope, goal)] = &goals[..] { scope.log_probability(goal) } else { whole };
        let ratio = other.plus(-own).gathered();
        let ratio = if trial.is_good { ratio } else { judgement.guarded(ratio) };
        // Outside the goal's support or its guard, the way leads toward its middle.
        let distances = goals.iter().map(|(scope, goal)| Edges::usual(scope.graph, goal).excess(scope, goal));
        let distance = distances.reduce(Expr::min).unwrap_or(ratio.number(0.0)) + 2.0;
        ratio.number(FAR).lt(ratio).select(ratio, distance.min(1e100) * FAR)
    }
}

pub struct Map {
    machine: Machine,
    pub(super) dimension: usize,
    width: usize,
    /// For the last points evaluated: the truth's columns, the score and any guide's height.
    outputs: Vec<Vec<f64>>,
}

impl Map {
    pub(super) fn new(trial: &Trial, guide: Option<&Guide>) -> Self {
        let made = compiled(&trial.models(), ("map", trial.key(), trial.is_good, guide), || {
            let (graph, mut source) = (Graph::default(), Source::Normals(0));
            let (truth, judgement) = trial.draw(&graph, &mut source, false);
            let is_valid = judgement.is_valid.and(truth.valid(&trial.truth.model.root));
            let mut outputs = truth.columns;
            outputs.push(if is_valid.varies() {
                is_valid.select(judgement.score(), f64::NAN)
            } else {
                judgement.score()
            });
            outputs.extend(guide.map(|guide| guide.height(trial, &judgement)));
            let Source::Normals(dimension) = source else { unreachable!("the source stays what it is") };
            (Arc::new(Tape::new(&graph, &[], &outputs)), dimension)
        });
        let (width, machine) = (trial.width(), Machine::new(&made.0, &trial.inputs()));
        Self {
            machine,
            dimension: made.1,
            width,
            outputs: vec![Vec::new(); width + 1 + usize::from(guide.is_some())],
        }
    }

    /// A rough time to make a point and to score it.
    pub(super) fn point_nanos(&self) -> f64 {
        self.machine.tape().row_nanos() + 6.0 * self.dimension as f64 + 10.0
    }

    /// The points' scores, and the guide's heights; with no guide, the scores again.
    pub(super) fn evaluate(&mut self, points: &Points, control: &Control) -> Result<[&[f64]; 2]> {
        let rows = Rows::new(points.iter().map(|axis| &axis[..]), points[0].len());
        self.outputs.iter_mut().for_each(|output| output.resize(rows.len(), 0.0));
        let mut outputs: Vec<_> = self.outputs.iter_mut().map(|output| &mut output[..]).collect();
        self.machine.fill(&rows, Seed(0), &mut outputs, control)?;
        control.check()?;
        Ok([&self.outputs[self.width], &self.outputs[self.outputs.len() - 1]])
    }

    /// Adds one of the last points evaluated to `events`.
    pub(super) fn keep(&self, row: usize, weight: f64, events: &mut Events) {
        events.extend(self.outputs[..self.width].iter().map(|column| column[row]).chain([weight]));
    }
}
