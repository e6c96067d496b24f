//! Peaks and waves along a covariate, as an argument's formula shows them. The likelihood has a local
//! maximum at nearly every place or frequency of one.

use std::collections::BTreeSet;

use super::expression::evaluate;
use super::structure::Step;
use super::{Arg, Model, Scope, compiled};
use crate::expr::{Differentiator, Graph, Machine, Tape, Tier};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Motif {
    /// A function of an offset such as `x - centre` that dies away on both sides.
    Peak,
    /// A sine or cosine of an angle such as `w * t + phase`.
    Wave,
}

pub struct Feature {
    pub motif: Motif,
    /// Its leaf among the model's, and its argument there.
    pub leaf: usize,
    pub arg: usize,
    /// The step that is its offset or its angle.
    step: usize,
    /// The covariate.
    pub column: usize,
    /// The parameters in that step.
    pub places: Vec<usize>,
    /// Those of its width or its damping, the likeliest first.
    pub shapes: Vec<usize>,
    /// Those that remove it by being 0; none if it cannot be removed so.
    pub heights: Vec<usize>,
}

/// How far a path from an offset has come.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Offset,
    /// Past a sigmoid.
    Edge,
    /// Past an even function.
    Distance,
    /// Past a function that makes that die away, and since then only multiplied.
    Profile,
    /// Added to other terms.
    Beyond,
}

/// An expression, with what each step depends on.
struct Reading<'a> {
    steps: &'a [Step],
    params: Vec<BTreeSet<usize>>,
    columns: Vec<BTreeSet<usize>>,
}

impl<'a> Reading<'a> {
    fn new(steps: &'a [Step]) -> Self {
        let gather = |own: fn(Step) -> Option<u32>| {
            let mut sets = Vec::<BTreeSet<usize>>::new();
            for &step in steps {
                let inherited = step.operands().into_iter().flat_map(|at| sets[at].iter().copied());
                sets.push(inherited.chain(own(step).map(|i| i as usize)).collect());
            }
            sets
        };
        Self {
            steps,
            params: gather(|step| if let Step::Param(i) = step { Some(i) } else { None }),
            columns: gather(|step| if let Step::Column(c) = step { Some(c) } else { None }),
        }
    }

    /// The steps that may be a feature's offset or angle.
    fn seeds(&self) -> BTreeSet<(usize, Motif)> {
        let is_movable = |at: usize| self.columns[at].len() == 1 && !self.params[at].is_empty();
        let (mut seeds, mut has_seed) = (BTreeSet::new(), Vec::<bool>::new());
        for (at, &step) in self.steps.iter().enumerate() {
            let mut varying = step.operands();
            varying.retain(|&operand| !self.columns[operand].is_empty());
            has_seed.push(varying.iter().any(|&operand| has_seed[operand]));
            let (&[operand], true) = (&varying[..], is_movable(at)) else { continue };
            let is_shift = step.calls(&["add", "subtract"]);
            // An offset may be shifted again, as in `x - centre - gap`.
            let is_offset = is_shift && seeds.contains(&(operand, Motif::Peak))
                || (is_shift || step.calls(&["log", "log2", "log10"])) && !has_seed[at];
            if step.calls(&["sin", "cos"]) {
                seeds.insert((operand, Motif::Wave));
            } else if is_offset {
                seeds.insert((at, Motif::Peak));
            } else {
                continue;
            }
            has_seed[at] = true;
        }
        seeds
    }

    /// The stage after `step`, whose operands are at these. It `is_paired` if all of them move with the place.
    fn advance(step: Step, operands: &[Option<Stage>], is_paired: bool) -> Option<Stage> {
        let stage = operands.iter().copied().flatten().max()?;
        let is_even = matches!(step, Step::Power(_, n) if n % 2 == 0)
            || step.calls(&["square", "absolute", "fabs", "cosh", "hypot"])
            || step.calls(&["multiply"]) && !operands.contains(&None);
        let dies_away = matches!(step, Step::Power(_, ..0))
            || step.calls(&["exp", "exp2", "reciprocal", "power", "float_power", "maximum", "expit"])
            || step.calls(&["divide"]) && operands[1].is_some();
        let is_product = matches!(step, Step::Power(..))
            || step.calls(&["multiply", "divide", "negative", "square", "sin", "cos"]);
        Some(match stage {
            Stage::Offset if is_even && dies_away => Stage::Profile,
            Stage::Offset if is_even => Stage::Distance,
            Stage::Offset if step.calls(&["power", "float_power"]) => Stage::Distance,
            Stage::Offset if step.calls(&["ndtr", "erf", "erfc", "arctan", "tanh", "expit"]) => Stage::Edge,
            // A peak integrated over a bin, or one with an exponential tail.
            Stage::Edge if is_paired && step.calls(&["subtract", "multiply"]) => Stage::Profile,
            Stage::Distance if dies_away => Stage::Profile,
            Stage::Profile if !is_product => Stage::Beyond,
            _ => stage,
        })
    }

    /// The other parameters in the order in which they join a path from `seed`, each with the stage
    /// that it brings. `None` if no path makes a profile.
    fn joiners(&self, seed: usize, first: Stage) -> Option<Vec<(usize, Stage)>> {
        let (mut stages, mut met) = (vec![None; self.steps.len()], self.params[seed].clone());
        let mut joiners = Vec::new();
        stages[seed] = Some(first);
        for (at, &step) in self.steps.iter().enumerate().skip(seed + 1) {
            let operands: Vec<_> = step.operands().into_iter().map(|operand| stages[operand]).collect();
            let moves = |&operand: &usize| self.params[operand].is_superset(&self.params[seed]);
            stages[at] = Self::advance(step, &operands, step.operands().iter().all(moves));
            let Some(stage) = stages[at] else { continue };
            let new = self.params[at].iter().filter(|&&i| met.insert(i));
            joiners.extend(new.map(|&i| (i, stage)));
        }
        stages.contains(&Some(Stage::Profile)).then_some(joiners)
    }

    /// Whether the `places` stop mattering when these parameters are 0.
    fn is_removed(&self, places: &BTreeSet<usize>, zeros: &[usize]) -> bool {
        let (mut is_zero, mut matters) = (Vec::<bool>::new(), Vec::<bool>::new());
        for &step in self.steps {
            let operands = step.operands();
            let vanishes = match step {
                Step::Param(i) => zeros.contains(&(i as usize)),
                Step::Power(base, n) => n > 0 && is_zero[base as usize],
                _ if step.calls(&["multiply"]) => operands.iter().any(|&at| is_zero[at]),
                _ if step.calls(&["add", "subtract"]) => operands.iter().all(|&at| is_zero[at]),
                _ => step.calls(&["divide", "negative", "absolute", "square"]) && is_zero[operands[0]],
            };
            let is_place = matches!(step, Step::Param(i) if places.contains(&(i as usize)));
            matters.push(!vanishes && (is_place || operands.iter().any(|&at| matters[at])));
            is_zero.push(vanishes);
        }
        matters.last() == Some(&false)
    }

    /// The fewest of the `candidates` that remove the `places`, and of those the nearest.
    fn heights(&self, places: &BTreeSet<usize>, mut candidates: Vec<usize>) -> Vec<usize> {
        if !self.is_removed(places, &candidates) {
            return Vec::new();
        }
        for k in (0..candidates.len()).rev() {
            let dropped = candidates.remove(k);
            if !self.is_removed(places, &candidates) {
                candidates.insert(k, dropped);
            }
        }
        candidates
    }

    fn feature(&self, (step, motif): (usize, Motif), [leaf, arg]: [usize; 2]) -> Option<Feature> {
        let first = if motif == Motif::Wave { Stage::Profile } else { Stage::Offset };
        let joiners = self.joiners(step, first)?;
        let those = |test: &dyn Fn(usize, Stage) -> bool| -> Vec<usize> {
            joiners.iter().filter(|&&(i, stage)| test(i, stage)).map(|&(i, _)| i).collect()
        };
        // A numerator joins as the profile is made, as in `height / (1 + offset²)`.
        let heights = self.heights(&self.params[step], those(&|_, stage| stage >= Stage::Profile));
        let shapes = those(&|i, stage| stage < Stage::Beyond && !heights.contains(&i));
        let (column, places) = (*self.columns[step].first()?, self.params[step].iter().copied().collect());
        Some(Feature { motif, leaf, arg, step, column, places, shapes, heights })
    }
}

impl Model {
    pub fn features(&self) -> Vec<Feature> {
        let mut features = Vec::new();
        for (leaf, own) in self.root.leaves().into_iter().enumerate() {
            for (arg, Arg(steps)) in own.args.iter().enumerate().filter(|(_, arg)| arg.degree() == 3) {
                let reading = Reading::new(steps);
                features.extend(
                    reading.seeds().into_iter().filter_map(|seed| reading.feature(seed, [leaf, arg])),
                );
            }
        }
        features
    }
}

/// A feature at one value of its covariate.
pub struct Local {
    /// Its offset or its angle, and the slope of that along the covariate.
    pub step: f64,
    pub slope: f64,
    /// The slope of the whole argument in the step.
    pub response: f64,
}

/// Evaluates a feature away from the rows.
pub struct Probe {
    machine: Machine,
    /// The constants, the parameters, a row, and an angle.
    inputs: Vec<f64>,
    first_param: usize,
    covariate: usize,
}

impl Probe {
    /// The other columns are as in `row`.
    pub fn new(model: &Model, feature: &Feature, row: &[f64]) -> Self {
        let tape =
            compiled(&[model], ("probe", feature.leaf, feature.arg, feature.step, feature.motif), || {
                let graph = Graph::default();
                let mut scope = Scope::new(&graph, model);
                scope.columns = graph.inputs(Tier::Constant, row.len());
                let (angle, mut steps) = (
                    graph.inputs(Tier::Constant, 1)[0],
                    model.root.leaves()[feature.leaf].args[feature.arg].0.clone(),
                );
                let own = evaluate(&steps[..=feature.step], |step| scope.input(step));
                let replaced = if feature.motif == Motif::Peak { own + angle } else { angle };
                steps[feature.step] = Step::X;
                let whole =
                    evaluate(&steps, |step| if step == Step::X { replaced } else { scope.input(step) });
                let mut differentiator = Differentiator::new(&graph, &[scope.columns[feature.column], angle]);
                Tape::new(
                    &graph,
                    &[own, differentiator.gradient(own)[0], differentiator.gradient(whole)[1]],
                    &[],
                )
            });
        let inputs = [&model.inputs(&vec![0.0; model.parameters.len()]), row, &[0.0]].concat();
        let first_param = model.constants.len();
        let covariate = first_param + model.parameters.len() + feature.column;
        Self { machine: Machine::new(&tape, &inputs), inputs, first_param, covariate }
    }

    /// A wave's response is that at `angle`, and a peak's that at its offset plus `angle`.
    pub fn at(&mut self, values: &[f64], x: f64, angle: f64) -> Local {
        let last = self.inputs.len() - 1;
        self.inputs[self.first_param..][..values.len()].copy_from_slice(values);
        (self.inputs[self.covariate], self.inputs[last]) = (x, angle);
        self.machine.bind(&self.inputs);
        let [step, slope, response] = [0, 1, 2].map(|k| self.machine.output(k)[0]);
        Local { step, slope, response }
    }
}
