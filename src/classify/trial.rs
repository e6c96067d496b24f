//! Rows drawn from one class's truth and put to the rule.

use serde::{Deserialize, Serialize};

use super::drawer::Sampler;
use super::rule::Judgement;
use super::{Class, Rate, Reading, Rule};
use crate::data::Observations;
use crate::error::Result;
use crate::expr::Graph;
use crate::model::{Model, Scope, Source};
use crate::parallel::Control;
use crate::refuse;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Trial {
    pub rule: Rule,
    pub truth: Class,
    /// Whether the rows are good, so that an error is a rejection.
    pub is_good: bool,
    /// Whether the truth is the rule's own model of this class.
    pub is_own: bool,
    /// Whether to keep some of the errors, which carry a fit's uncertainty into the rate.
    pub keeps_events: bool,
}

/// Misclassified rows in the truth's columns, each followed by its weight.
pub(super) type Events = Vec<f64>;

/// The columns of events that are so wide, and then their weights.
pub(super) fn by_column(events: &Events, width: usize) -> Vec<Vec<f64>> {
    (0..=width).map(|c| events.iter().skip(c).step_by(width + 1).copied().collect()).collect()
}

/// A rate, and some of the errors behind it.
pub(super) type Found = (Rate, Events);

impl Trial {
    /// Rows of the class on this `side`, or of a `truth` that stands for it.
    pub fn new(rule: &Rule, side: usize, truth: Option<&Class>) -> Result<Self> {
        let class = truth.unwrap_or_else(|| &rule.classes[side]);
        let (model, good, is_good) = (&class.model, rule.good(), side == 0);
        let drawn = &model.columns[..model.modelled];
        if let Some(name) =
            rule.columns().into_iter().chain(&model.columns).find(|name| !drawn.contains(name))
        {
            let what = if name.is_empty() {
                "a bare distribution's values".into()
            } else {
                format!("column '{name}'")
            };
            refuse!(
                Model,
                "a simulation needs {what}, which is not drawn; pass truth= with models of every column that the classifier uses"
            );
        }
        let differs = |(c, place): &(usize, Option<usize>)| {
            place.is_some_and(|at| at < good.modelled && good.is_discrete(at) && !model.is_discrete(*c))
        };
        if let Some((c, _)) = rule.places(model).into_iter().enumerate().find(differs) {
            refuse!(Model, "{} is discrete in the classifier, but continuous in the truth", model.label(c));
        }
        truth.map_or(Ok(()), Class::check)?;
        let (is_own, truth) = (truth.is_none(), class.clone());
        Ok(Self { rule: rule.clone(), keeps_events: truth.fit.is_some(), truth, is_good, is_own })
    }

    /// The same rule, on rows from other values of the truth's parameters.
    pub fn at(&self, values: Vec<f64>) -> Self {
        Self { truth: self.truth.at(values), is_own: false, ..self.clone() }
    }

    #[inline]
    pub fn is_error(&self, score: f64) -> bool {
        (score > self.rule.cut) != self.is_good
    }

    pub fn width(&self) -> usize {
        self.truth.model.modelled
    }

    /// The truth's column for each of the rule's.
    pub fn sources(&self) -> Vec<usize> {
        let places = self.rule.places(&self.truth.model);
        (0..self.rule.columns().len())
            .filter_map(|c| places.iter().position(|&place| place == Some(c)))
            .collect()
    }

    /// What decides a tape of this trial, along with [`Trial::models`].
    pub fn key(&self) -> impl std::hash::Hash {
        (self.rule.key(), self.sources())
    }

    pub fn models(&self) -> Vec<&Model> {
        [vec![&*self.truth.model], self.rule.models()].concat()
    }

    /// The inputs that [`Trial::draw`] adds to the constant tier.
    pub fn inputs(&self) -> Vec<f64> {
        [self.truth.model.inputs(&self.truth.values), self.rule.inputs()].concat()
    }

    /// A row of the truth, and the rule's view of it.
    pub fn draw<'g>(
        &self,
        graph: &'g Graph,
        source: &mut Source,
        trusting: bool,
    ) -> (Scope<'g>, Judgement<'_, 'g>) {
        let mut truth = Scope { trusting, ..Scope::new(graph, &self.truth.model) };
        truth.draw(&self.truth.model.root, source);
        let columns = self.sources().into_iter().map(|c| truth.columns[c]).collect();
        let judgement =
            self.rule.judge(&Scope { columns, trusting, ..self.rule.row(graph, &self.rule.exact()) });
        (truth, judgement)
    }

    /// The error for a simulated row, given in the truth's columns, whose score is not valid.
    pub fn explain(&self, columns: &[&[f64]], row: usize) -> crate::error::Error {
        let own = crate::data::Table::of(columns.iter().map(|column| vec![column[row]]).collect());
        match self.truth.model.check_arguments(&self.truth.values, &own) {
            Err(error) => crate::error::Error::Model(error.to_string().replace("row 0", "a simulated row")),
            Ok(()) => {
                self.rule.explain(&self.sources().iter().map(|&c| columns[c]).collect::<Vec<_>>(), row, None)
            }
        }
    }

    /// The score of each of these errors.
    pub fn scores(&self, events: &Events, control: &Control) -> Result<Vec<f64>> {
        let (columns, mut scores) =
            (by_column(events, self.width()), vec![0.0; events.len() / (self.width() + 1)]);
        let rows = Observations::plain(self.sources().into_iter().map(|c| &columns[c][..]));
        self.rule.scores(
            &Observations { drop_missing: true, ..rows },
            Reading::Score,
            &mut scores,
            control,
        )?;
        Ok(scores)
    }

    /// The weight of each of these errors.
    pub fn weights<'a>(&self, events: &'a Events) -> impl Iterator<Item = f64> + use<'a> {
        events.iter().skip(self.width()).step_by(self.width() + 1).copied()
    }

    /// A rough time for one row.
    pub fn row_nanos(&self) -> f64 {
        Sampler::of(self, true).tape.row_nanos()
    }
}
