//! Normal linear models, whose tests and intervals have exact laws.

use crate::data::Layout;
use crate::model::resolved::Step;
use crate::model::{Arg, Leaf, Model, Part};

impl Arg {
    /// The parameter that it is, apart from factors that hold none.
    fn as_multiple(&self) -> Option<usize> {
        // For each step: `None` without a parameter, and else the one of which it is a multiple, if any.
        let mut found = Vec::<Option<Option<usize>>>::new();
        for &step in &self.0 {
            let operands: Vec<_> = step.operands().into_iter().map(|at| found[at]).collect();
            found.push(match (step, &operands[..]) {
                (Step::Param(i), _) => Some(Some(i as usize)),
                (_, &[own, None]) if step.calls(&["multiply", "divide"]) => own,
                (_, &[None, own]) if step.calls(&["multiply"]) => own,
                _ => operands.iter().any(Option::is_some).then_some(None),
            });
        }
        found.last().copied().flatten().flatten()
    }
}

impl Model {
    /// Its only distribution, if that is whole, exactly observed and all that the likelihood holds.
    fn plain_leaf(&self, layout: &Layout) -> Option<&Leaf> {
        let [Part::Leaf(leaf)] = self.root.factors() else { return None };
        (leaf.truncation == [None, None] && layout.is_exact(0) && self.constraints.is_empty()).then_some(leaf)
    }

    /// The parameter that scales the errors, if the rows or their logarithms are normal about a mean
    /// that is linear in all the other parameters.
    pub fn normal_linear_scale(&self, layout: &Layout) -> Option<usize> {
        let leaf =
            self.plain_leaf(layout).filter(|leaf| ["Normal", "LogNormal"].contains(&leaf.family.name()))?;
        let (mean, scale) = (&leaf.args[0], leaf.args[1].as_multiple()?);
        (mean.degree() <= 1 && mean.params().all(|i| i != scale)).then_some(scale)
    }

    /// Whether the rows are exponential, at rates in proportion to its only parameter.
    pub fn is_exponential_rate(&self, layout: &Layout) -> bool {
        let is_rate =
            |leaf: &Leaf| leaf.family.name() == "Exponential" && leaf.args[0].as_multiple().is_some();
        self.parameters.len() == 1 && self.plain_leaf(layout).is_some_and(is_rate)
    }
}
