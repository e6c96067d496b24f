//! A model's expressions at given values of its parameters.

use smallvec::SmallVec;

use super::probability::ufunc::UFUNCS;
use super::resolved::{Shape, Step};
use super::{Arg, Leaf, Mixture, Model, Part, Scope, Weight, cache, compiled};
use crate::error::show;
use crate::expr::{Differentiator, Graph, Machine, Tape, Tier};
use crate::family::Domain;

impl Arg {
    /// Its value, and its gradient in the parameters. It must use no column.
    pub fn linearize(&self, constants: &[f64], values: &[f64]) -> (f64, Vec<f64>) {
        let tape = compiled(&[], ("linearize", self, constants.len(), values.len()), || {
            let graph = Graph::default();
            let scope = Scope::bare(
                &graph,
                graph.inputs(Tier::Constant, constants.len()),
                graph.inputs(Tier::Constant, values.len()),
            );
            let value = scope.eval(self);
            Tape::new(
                &graph,
                &[vec![value], Differentiator::new(&graph, &scope.params).gradient(value)].concat(),
                &[],
            )
        });
        let machine = Machine::new(&tape, &[constants, values].concat());
        (machine.output(0)[0], machine.outputs().skip(1).collect())
    }
}

impl Arg {
    /// 0 if it has no parameter, 1 if it is linear in them, 2 for a monotone function of that, and else 3.
    pub(super) fn degree(&self) -> u8 {
        let mut degrees = smallvec::SmallVec::<[u8; 16]>::new();
        for step in &self.0 {
            let degree = match *step {
                Step::Param(_) => 1,
                Step::Power(base, _) => 3 * degrees[base as usize].min(1),
                Step::Pick { .. } => step.operands().into_iter().map(|at| degrees[at]).fold(0, u8::max),
                Step::Apply(ufunc, args) => {
                    let ufunc = &UFUNCS[usize::from(ufunc)];
                    let [a, b, c] =
                        [0, 1, 2].map(|k| if k < ufunc.arity { degrees[args[k] as usize] } else { 0 });
                    match (ufunc.name, a, b) {
                        ("add" | "subtract", ..=1, ..=1) | ("add" | "subtract" | "multiply", 0, _) => {
                            a.max(b)
                        }
                        ("add" | "subtract" | "multiply" | "divide" | "negative", _, 0) => a,
                        ("exp" | "expit" | "ndtr" | "sqrt" | "divide", 0, 1..)
                        | ("exp" | "expit" | "ndtr" | "sqrt", 1.., _) => a.max(b).max(2),
                        _ => 3 * a.max(b).max(c).min(1),
                    }
                }
                _ => 0,
            };
            degrees.push(degree);
        }
        degrees.last().copied().unwrap_or(0)
    }
}

impl Model {
    /// Bounds each parameter by the arguments that are lines in it alone, and that may reach an end of
    /// their range: `Poisson(s + 3)` holds `s` at -3 or above.
    pub(super) fn imply_bounds(&mut self) {
        let mut implied = Vec::new();
        for leaf in self.root.leaves() {
            for (arg, argument) in
                leaf.args.iter().zip(leaf.family.arguments()).filter(|(arg, _)| arg.0.len() > 1)
            {
                let (&[i], Domain::NonNegative | Domain::Probability) =
                    (&arg.params().collect::<Vec<_>>()[..], argument.domain)
                else {
                    continue;
                };
                if arg.columns().count() > 0 || arg.degree() != 1 {
                    continue;
                }
                let at = |value: f64| arg.linearize(&self.constants, &vec![value; self.parameters.len()]);
                let (offset, slope) = (at(0.0).0, at(0.0).1[i]);
                for (end, inward) in
                    argument.domain.range().into_iter().zip([slope, -slope]).filter(|(end, _)| *end <= 1.0)
                {
                    // Rounding may put the exact solution just outside.
                    let steps = std::iter::successors(Some((end - offset) / slope), |x| {
                        Some(if inward > 0.0 { x.next_up() } else { x.next_down() })
                    });
                    implied.extend(
                        steps.take(4).find(|&x| argument.domain.admits(at(x).0)).map(|x| (i, inward, x)),
                    );
                }
            }
        }
        for (i, inward, bound) in implied {
            let parameter = &mut self.parameters[i];
            if parameter.lower < bound && bound < parameter.upper {
                *(if inward > 0.0 { &mut parameter.lower } else { &mut parameter.upper }) = bound;
            }
        }
    }

    /// Whether some argument or shape has a corner that moves, as `maximum` makes.
    pub fn has_kinks(&self) -> bool {
        let has_kink = |arg: &Arg| arg.0.iter().any(|step| !step.kinks().is_empty());
        let is_moved = |arg: &&Arg| arg.params().count() > 0;
        self.root.args().into_iter().filter(is_moved).any(has_kink) || !self.kink_params().is_empty()
    }

    /// Whether some argument or shape is a curve in the parameters, so that there may be many maxima.
    pub fn is_nonlinear(&self) -> bool {
        self.root.leaves().into_iter().any(|leaf| match &leaf.family {
            Shape::Density(density) => density.is_curved,
            Shape::Family(_) | Shape::Categorical(..) => leaf.args.iter().any(|arg| arg.degree() == 3),
        })
    }

    /// The value of each of a leaf's arguments.
    pub fn arguments(&self, leaf: &Leaf, values: &[f64]) -> SmallVec<[f64; 4]> {
        leaf.args.iter().map(|arg| self.value(arg, values)).collect()
    }

    /// The value of an argument, or NaN if that differs by row.
    pub fn value(&self, arg: &Arg, values: &[f64]) -> f64 {
        match arg.0[..] {
            [Step::Constant(i)] => self.constants[i as usize],
            [Step::Param(i)] => values[i as usize],
            _ if arg.columns().count() > 0 => f64::NAN,
            _ => arg.linearize(&self.constants, values).0,
        }
    }

    /// What the given ones among some weights leave for the others.
    pub fn remainder(&self, weights: &[Weight], values: &[f64]) -> f64 {
        weights.iter().filter_map(Weight::given).fold(1.0, |rest, arg| rest - self.value(arg, values))
    }

    /// Each component's share of the rows; NaN if that differs by row.
    pub fn component_shares(&self, mixture: &Mixture, values: &[f64]) -> Vec<f64> {
        let amount = |weight: &Weight| match weight {
            Weight::Given(arg) => self.value(arg, values),
            Weight::Share(i) => values[*i],
            Weight::Rest => self.remainder(&mixture.weights, values).max(0.0),
        };
        let amounts: Vec<f64> = mixture.weights.iter().map(amount).collect();
        amounts.iter().map(|amount| amount / amounts.iter().sum::<f64>()).collect()
    }

    pub fn remainder_gradient(&self, weights: &[Weight], values: &[f64]) -> Vec<f64> {
        let mut gradient = vec![0.0; values.len()];
        for arg in weights.iter().filter_map(Weight::given).filter(|arg| !arg.is_constant()) {
            gradient
                .iter_mut()
                .zip(arg.linearize(&self.constants, values).1)
                .for_each(|(sum, slope)| *sum -= slope);
        }
        gradient
    }

    /// The expected number of rows, if an extended mixture sets it.
    pub fn expected_rows(&self, values: &[f64]) -> Option<f64> {
        self.extended().map(|mixture| mixture.given().map(|arg| self.value(arg, values)).sum())
    }

    /// Parameters and their values, for a message.
    pub fn describe(&self, values: &[f64]) -> String {
        let pairs = self.parameters.iter().zip(values).take(12).map(|(p, value)| {
            format!("{}={}", p.name, show(format!("{value:.5e}").parse().unwrap_or(*value)))
        });
        pairs.collect::<Vec<_>>().join(", ")
    }

    /// A key that is equal for parts that differ only in the names of their parameters, and those
    /// parameters; `None` if some argument is an expression.
    pub fn pattern(&self, part: &Part) -> Option<(Vec<u8>, Vec<usize>)> {
        let args = part.args();
        let describe = |arg: &&Arg| match arg.as_param() {
            Some(i) => Some([self.parameters[i].lower, self.parameters[i].upper].map(f64::to_bits)),
            None => arg.is_constant().then(|| [self.value(arg, &[]).to_bits(); 2]),
        };
        let families: Vec<_> = part.leaves().into_iter().map(|leaf| (&leaf.family, leaf.column)).collect();
        let key = cache::transcribe((families, args.iter().map(describe).collect::<Option<Vec<_>>>()?));
        Some((key, args.iter().filter_map(|arg| arg.as_param()).collect()))
    }
}

impl Mixture {
    /// The parameters that are its free weights.
    pub fn shares(&self) -> impl Iterator<Item = usize> {
        self.weights.iter().filter_map(Weight::share)
    }

    /// The weights or yields that are given, as numbers or expressions.
    pub fn given(&self) -> impl Iterator<Item = &Arg> {
        self.weights.iter().filter_map(Weight::given)
    }
}
