//! Whether toys may start from the truth, and so skip the search that a fit of the same rows would make.

use std::sync::Arc;

use super::draw::Drawer;
use crate::error::{Error, Result};
use crate::fit::{Problem, Request, Solution};
use crate::model::{Model, Transform};
use crate::parallel::Control;
use crate::random::Seed;
use crate::simulate::{FitSpec, Toys};

/// The toys that are fitted both ways. Where one search in a hundred would end elsewhere, most have a
/// second maximum in sight.
const PILOTS: usize = 8;
/// Those of a mixture with one free width or rate, which cannot go after a chance bump.
const FEW_PILOTS: usize = 2;
/// Maxima whose log-likelihoods differ by less are taken for one.
const SAME: f64 = 1e-4;

impl Toys {
    /// Whether a recipe's maximum is plainly unique: in each of some pilot toys the search ends where the
    /// hints lead, and meets no other maximum that comes close.
    pub(crate) fn may_trust_hints(&self, which: usize, control: &Control) -> Result<bool> {
        let fit_spec = &self.fit_specs[which];
        let (searching, Some(hinted)) = (fit_spec.request(), fit_spec.hinted_request()) else {
            return Ok(false);
        };
        if !fit_spec.guessable().is_empty() {
            return Ok(true);
        }
        // A seed of their own makes the choice the same in every study of this design.
        let seed = Seed(0).child("pilots");
        let is_plain = |drawer: &mut Drawer, k: usize, control: &Control| {
            self.design.draw(drawer, seed, k * self.design.together(), control)?;
            let sets = self.sets(&drawer.toys[..1], which);
            let search = sets.problem(0, &searching, control)?;
            let found = search.report(&search.solve()?)?;
            let hinted = sets.problem(0, &hinted, control)?.maximize()?;
            Ok(found.others.is_empty() && (hinted.loglik - found.loglik).abs() < SAME)
        };
        let model = &fit_spec.model;
        let is_anchored =
            matches!(model.component_params()[..], [i] if model.parameters[i].transform == Transform::Log);
        let pilots = if is_anchored && !model.is_nonlinear() { FEW_PILOTS } else { PILOTS };
        let nanos = pilots as f64 * fit_spec.nanos(self.design.rows as usize);
        match control.local().map(pilots, nanos, || self.design.drawer(), is_plain) {
            Err(Error::Stopped) => Err(Error::Stopped),
            verdicts => Ok(verdicts.is_ok_and(|verdicts| !verdicts.contains(&false))),
        }
    }
}

impl FitSpec {
    /// For toys whose `truth` may be known, of a fit that the user gave a `start`.
    pub fn for_toys(
        model: Arc<Model>,
        truth: &[f64],
        start: &[(String, f64)],
        sandwich: bool,
    ) -> Result<Self> {
        let mut this = Self::new(model, &[], sandwich)?;
        // Where there is no search, a start would only be slower than each toy's own.
        if this.needs_search() {
            this = Self::new(this.model, start, sandwich)?;
        }
        Ok(if truth.len() == this.start.len() { this.hinted(truth) } else { this })
    }

    pub(crate) fn hinted_request(&self) -> Option<Request> {
        self.hints.clone().map(|start| Request { start, ..self.request() })
    }

    /// Starts from its hints, with no search.
    pub(crate) fn trust_hints(&mut self) {
        if let Some(hints) = self.hints.take() {
            self.start = hints;
        }
    }
}

/// The search's `solution` under the names that the truth has. Where the `hinted` problem leads to the
/// same maximum, its signs and phases are the truth's too.
pub(crate) fn named(solution: Solution, hinted: &Problem) -> Result<Solution> {
    if solution.failure.is_some() {
        return Ok(solution);
    }
    match hinted.maximize() {
        Ok(same) if same.failure.is_none() && (same.loglik - solution.loglik).abs() < SAME => {
            hinted.renamed(same)
        }
        Err(Error::Stopped) => Err(Error::Stopped),
        _ => hinted.renamed(solution),
    }
}
