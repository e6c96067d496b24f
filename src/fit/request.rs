//! What the caller asks of a fit: where to begin, what to hold, and how to search.

use super::Goal;
use crate::error::{Result, show};
use crate::model::Model;
use crate::optimize::Method;
use crate::refuse;

#[derive(Clone)]
pub struct Request {
    /// Where to begin, for each parameter; `None` leaves it to the data.
    pub start: Vec<Option<f64>>,
    /// Parameters that stay at their start.
    pub held: Vec<bool>,
    /// A search to run before Newton's method.
    pub method: Option<Method>,
    pub goal: Goal,
    /// Whether sandwich errors will be taken.
    pub needs_scores: bool,
}

impl Request {
    /// Begins each parameter where the model says, or where `start` does.
    pub fn new(model: &Model, start: &[(String, f64)]) -> Result<Self> {
        model.require_expanded()?;
        model.check_yields()?;
        let mut starts: Vec<_> = model.parameters.iter().map(|parameter| parameter.start).collect();
        let mut given = Vec::new();
        for (name, value) in start {
            given.extend(model.parameters_named(name)?.into_iter().map(|i| (name, value, i)));
        }
        // One level's own start overrules that of all.
        given.sort_by_key(|&(name, _, i)| *name == model.parameters[i].name);
        for (name, value, i) in given {
            let (lower, upper) = (model.parameters[i].lower, model.parameters[i].upper);
            if !((lower..=upper).contains(value) && model.parameters[i].transform.can_start(*value)) {
                refuse!(
                    Model,
                    "the start of '{name}' is {}; it must be finite and lie between {} and {}",
                    show(*value),
                    show(lower),
                    show(upper)
                );
            }
            starts[i] = Some(*value);
        }
        Ok(Self {
            held: vec![false; starts.len()],
            start: starts,
            method: None,
            goal: Goal::Likelihood,
            needs_scores: false,
        })
    }

    /// The same, beginning at whichever of `values` a fit can set out from.
    pub fn near(&self, model: &Model, values: &[f64]) -> Self {
        let usable = |(i, &value): (usize, &f64)| {
            (self.held[i] || model.parameters[i].transform.can_start(value)).then_some(value)
        };
        Self { start: values.iter().enumerate().map(usable).collect(), ..self.clone() }
    }
}
