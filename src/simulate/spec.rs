//! What a batch of fits is asked for, and what it gives.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Status;
use crate::error::Result;
use crate::fit::{Coordinates, Goal, Request, Starter};
use crate::model::{Independent, Mixture, Model, Part, Structure, Weight};

/// How each data set of a batch is fitted.
#[derive(Clone, Serialize, Deserialize)]
pub struct FitSpec {
    pub model: Arc<Model>,
    pub start: Vec<Option<f64>>,
    pub held: Vec<bool>,
    pub sandwich: bool,
    /// Starts of some parameters for a first attempt, which spare a search for them.
    pub(super) guesses: Vec<(usize, f64)>,
    /// Starts at the truth of a study by toys, which would spare the whole search.
    pub(super) hints: Option<Vec<Option<f64>>>,
}

/// For each fit: its log-likelihood, values and errors, in `figures`, and its status. A failed fit has
/// NaN for all but the highest log-likelihood reached.
#[derive(Default, Serialize, Deserialize)]
pub struct Results {
    pub figures: Vec<f64>,
    pub status: Vec<Status>,
}

impl Results {
    /// With room for `fits` fits of `width` figures.
    pub(super) fn with_capacity(fits: usize, width: usize) -> Self {
        Self { figures: Vec::with_capacity(fits * width), status: Vec::with_capacity(fits) }
    }

    pub(super) fn is_fitted(&self, k: usize) -> bool {
        self.status.get(k) == Some(&Status::Ok)
    }

    pub(super) fn clear(&mut self) {
        self.figures.clear();
        self.status.clear();
    }
}

impl FitSpec {
    pub fn new(model: Arc<Model>, start: &[(String, f64)], sandwich: bool) -> Result<Self> {
        let Request { start, held, .. } = Request::new(&model, start)?;
        Ok(Self { model, start, held, sandwich, guesses: Vec::new(), hints: None })
    }

    pub(super) fn request(&self) -> Request {
        let (start, held) = (self.start.clone(), self.held.clone());
        Request { start, held, method: None, goal: Goal::Likelihood, needs_scores: self.sandwich }
    }

    /// The same, for one part of its model.
    pub(super) fn of_part(&self, Independent { model, params, .. }: &Independent) -> Self {
        let guess = |&(i, guess): &(usize, f64)| Some((params.iter().position(|&own| own == i)?, guess));
        Self {
            model: model.clone(),
            start: params.iter().map(|&i| self.start[i]).collect(),
            held: params.iter().map(|&i| self.held[i]).collect(),
            sandwich: self.sandwich,
            guesses: self.guesses.iter().filter_map(guess).collect(),
            hints: self.hints.as_ref().map(|hints| params.iter().map(|&i| hints[i]).collect()),
        }
    }

    pub(super) fn known(&self) -> Vec<bool> {
        self.start
            .iter()
            .zip(&self.model.parameters)
            .zip(&self.held)
            .map(|((start, p), &held)| held || start.is_some_and(|x| p.transform.can_start(x)))
            .collect()
    }

    pub(super) fn structure(&self) -> Structure {
        Structure::new(&self.model, &self.known(), &self.held)
    }

    /// The parameters inside expressions, for which no family has a start.
    fn loose(&self) -> Vec<usize> {
        Starter::new(&self.model, &self.known(), false).loose.clone()
    }

    /// Whether starts would have to be searched for.
    pub fn needs_search(&self) -> bool {
        self.structure().needs_search() || !self.loose().is_empty()
    }

    /// Takes the true `values` as hints, if starts would have to be searched for. They keep each component
    /// of a mixture under the name that it has in the truth, and may spare the search.
    pub fn hinted(mut self, values: &[f64]) -> Self {
        let model = &*self.model;
        let is_inside = |i: usize| {
            let parameter = &model.parameters[i];
            parameter.transform.can_start(values[i])
                && parameter.lower < values[i]
                && values[i] < parameter.upper
        };
        // The values of a component that is absent say nothing of where a fit would put it.
        let is_present = |mixture: &Mixture, part: &Part, weight: &Weight| {
            let amount = match weight {
                Weight::Given(arg) => model.value(arg, values),
                Weight::Share(i) => values[*i],
                Weight::Rest => model.remainder(&mixture.weights, values),
            };
            part.args().iter().flat_map(|arg| arg.params()).all(|i| is_inside(i) && !(amount <= 1e-9))
        };
        let are_present =
            |m: &&Mixture| m.parts.iter().zip(&m.weights).all(|(part, weight)| is_present(m, part, weight));
        let mixtures = model.root.mixtures();
        let is_whole = mixtures.is_empty() || !values.iter().any(|value| value.is_nan());
        let rugged = model.rugged_locations(&self.known());
        if self.needs_search() && is_whole && mixtures.iter().all(are_present) {
            let mut hints = self.start.clone();
            for ((start, parameter), &value) in hints.iter_mut().zip(&model.parameters).zip(values) {
                *start = parameter.transform.can_start(value).then_some(value).or(*start);
            }
            // The maximum nearest to the true location need not be the one that a fit would find.
            rugged.into_iter().for_each(|(i, _)| hints[i] = None);
            model.variance_components(&self.known()).into_iter().for_each(|i| hints[i] = None);
            self.hints = Some(hints);
        }
        self
    }

    /// The parameters that the data give no start, if the maximum is the same from any: as for the
    /// coefficients of a generalised linear model.
    pub(super) fn guessable(&self) -> Vec<usize> {
        if self.structure().depends_on_start() { Vec::new() } else { self.loose() }
    }

    /// The same, with its guesses for starts.
    pub(super) fn guessing(&self) -> Self {
        let mut guessing = self.clone();
        self.guesses.iter().for_each(|&(i, guess)| guessing.start[i] = Some(guess));
        guessing
    }

    pub(super) fn coordinates(&self) -> Coordinates<'_> {
        Coordinates::new(&self.model, &self.held)
    }

    /// The figures of one fit.
    pub fn width(&self) -> usize {
        1 + 2 * self.start.len()
    }

    /// A rough time for one fit.
    pub(super) fn nanos(&self, rows: usize) -> f64 {
        (200.0 + 4.0 * (rows * self.start.len()) as f64)
            * if self.guessing().needs_search() { 300.0 } else { 1.0 }
    }
}
