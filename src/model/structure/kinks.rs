//! Kinks and jumps. A kink is an expression that changes sign at one.

use crate::expr::Expr;
use crate::model::probability::expression::evaluate;
use crate::model::resolved::Step;
use crate::model::{Arg, Part, Scope};

/// The most that are followed in one expression.
const MAX_KINKS: usize = 32;

impl Step {
    /// Whether it has a kink or a jump where its operand changes sign, or where its two operands meet.
    pub(crate) fn switches(self) -> bool {
        self.calls(&["less", "less_equal", "greater", "greater_equal", "sign", "heaviside"])
            || !self.kinks().is_empty() && !self.calls(&["where"])
    }
}

/// The distinct kinks of an expression that vary by row. `input` is as for [`evaluate`].
pub(crate) fn kinks<'g>(steps: &[Step], input: impl Fn(Step) -> Expr<'g>) -> Vec<Expr<'g>> {
    let mut found = Vec::new();
    for step in steps.iter().filter(|step| step.switches()).take(MAX_KINKS) {
        let sides = step.operands().into_iter().take(if step.calls(&["heaviside"]) { 1 } else { 2 });
        let kink = sides.map(|at| evaluate(&steps[..=at], &input)).reduce(|a, b| a - b);
        found.extend(kink.filter(|kink| kink.varies() && !found.contains(kink)));
    }
    found
}

/// The inputs on which the place of a kink depends.
pub(crate) fn kink_inputs(steps: &[Step]) -> impl Iterator<Item = Step> {
    let mut places = vec![false; steps.len()];
    for (at, step) in steps.iter().enumerate().rev() {
        let reached = if places[at] { step.operands() } else { step.kinks() };
        reached.into_iter().for_each(|operand| places[operand] = true);
    }
    steps.iter().zip(places).filter_map(|(&step, is_place)| is_place.then_some(step))
}

impl Arg {
    /// The parameters that move a kink of it.
    pub fn kink_params(&self) -> impl Iterator<Item = usize> {
        kink_inputs(&self.0)
            .filter_map(|step| if let Step::Param(i) = step { Some(i as usize) } else { None })
    }
}

impl<'g> Scope<'g> {
    /// The kinks at which a row's log-probability may have a kink, and a likelihood a lesser maximum.
    /// `is_exact` tells which columns have exact values, since an interval smooths a density's own kinks.
    pub fn kinks(&self, root: &Part, is_exact: &[bool]) -> Vec<Expr<'g>> {
        let mut found: Vec<Expr> =
            root.args().into_iter().flat_map(|arg| kinks(&arg.0, |step| self.input(step))).collect();
        for leaf in root.leaves().into_iter().filter(|leaf| is_exact[leaf.column]) {
            let (x, args) = (self.columns[leaf.column], self.args(&leaf.args));
            found.extend(leaf.family.density().into_iter().flat_map(|density| density.kinks(x, &args)));
            let Some(corner) = leaf.family.corner() else { continue };
            // By itself a corner's likelihood is concave, and a plain truncated location has a search of its own.
            let is_cut = leaf.truncation != [None, None] && leaf.args[corner].as_param().is_none();
            let may_sag = is_cut || !root.mixtures().is_empty() || leaf.args[corner].degree() > 1;
            found.extend(may_sag.then(|| x - args[corner]));
        }
        found
    }
}
