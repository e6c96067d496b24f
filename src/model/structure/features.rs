//! Peaks and waves along a covariate, as an argument's formula shows them. The likelihood has a local
//! maximum at nearly every place or frequency of one.

use std::collections::{BTreeMap, BTreeSet};

use crate::expr::{Differentiator, Graph, Machine, Tape, Tier};
use crate::model::probability::expression::evaluate;
use crate::model::resolved::Step;
use crate::model::{Arg, Model, Scope, compiled};

const SHIFTS: &[&str] = &["add", "subtract"];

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
    /// The covariate that it lies along, and any others in that step.
    pub column: usize,
    pub others: Vec<usize>,
    /// The parameters in that step.
    pub places: Vec<usize>,
    /// Those of them that say how a peak moves with the other covariates, as `b` does in `x - centre - b * u`.
    pub drifts: Vec<usize>,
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

    /// The operands of a step that depend on some column.
    fn varying(&self, at: usize) -> Vec<usize> {
        self.steps[at].operands().into_iter().filter(|&operand| !self.columns[operand].is_empty()).collect()
    }

    /// For each step, a column that only shifts it, as `x` does `x - centre - b * u`.
    fn shifting_columns(&self) -> Vec<Option<usize>> {
        let mut found = Vec::<Option<usize>>::new();
        for (at, step) in self.steps.iter().enumerate() {
            found.push(match self.varying(at) {
                _ if self.params[at].is_empty() => self.columns[at].first().copied(),
                operands if step.calls(SHIFTS) => operands.into_iter().find_map(|operand| found[operand]),
                _ => None,
            });
        }
        found
    }

    /// The steps that may be a feature's offset or angle, each with the column that it lies along.
    fn seeds(&self) -> BTreeMap<(usize, Motif), usize> {
        let (mut seeds, shifting) = (BTreeMap::new(), self.shifting_columns());
        // Whether a step lies over a seed, and over a sum of terms that vary.
        let (mut has_seed, mut has_sum) = (Vec::<bool>::new(), Vec::<bool>::new());
        for (at, &step) in self.steps.iter().enumerate() {
            let (varying, is_shift) = (self.varying(at), step.calls(SHIFTS));
            has_seed.push(varying.iter().any(|&operand| has_seed[operand]));
            has_sum.push(is_shift && varying.len() > 1 || varying.iter().any(|&operand| has_sum[operand]));
            let Some(&last) = self.columns[at].last().filter(|_| !self.params[at].is_empty()) else {
                continue;
            };
            let is_single = self.columns[at].len() == 1;
            // An offset may be shifted again, as in `x - centre - gap`.
            let is_offset = |operand: usize| {
                is_shift && seeds.contains_key(&(operand, Motif::Peak))
                    || (is_shift || step.calls(&["log", "log2", "log10"])) && !has_seed[at]
            };
            let (seed, column) = match (&varying[..], shifting[at]) {
                (&[angle], _) if step.calls(&["sin", "cos"]) && (is_single || !has_sum[at]) => {
                    ((angle, Motif::Wave), last)
                }
                (&[operand], _) if is_single && is_offset(operand) => ((at, Motif::Peak), last),
                (_, Some(column)) if !is_single => ((at, Motif::Peak), column),
                _ => continue,
            };
            seeds.insert(seed, column);
            has_seed[at] = true;
        }
        seeds
    }

    /// The parameters up to an `offset` that stand right beside the `others` among its columns.
    fn drifts(&self, offset: usize, others: &[usize]) -> Vec<usize> {
        let is_other =
            |at: usize| self.params[at].is_empty() && others.iter().any(|c| self.columns[at].contains(c));
        let is_drift =
            |&at: &usize| self.steps[at].calls(&["multiply"]) && self.varying(at).into_iter().any(is_other);
        let beside: BTreeSet<usize> =
            (0..offset).filter(is_drift).flat_map(|at| self.params[at].clone()).collect();
        beside.intersection(&self.params[offset]).copied().collect()
    }

    /// Whether the whole expression is a line in parameter `i`.
    fn is_linear_in(&self, i: usize) -> bool {
        let is_linear = |(at, step): (usize, &Step)| {
            let holders: Vec<bool> =
                step.operands().into_iter().map(|at| self.params[at].contains(&i)).collect();
            match step.name() {
                _ if holders.is_empty() || !self.params[at].contains(&i) => true,
                "multiply" => holders.contains(&false),
                "divide" => !holders[1],
                _ => step.calls(SHIFTS) || step.calls(&["negative"]),
            }
        };
        self.steps.iter().enumerate().all(is_linear)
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

    fn feature(
        &self,
        ((step, motif), column): ((usize, Motif), usize),
        [leaf, arg]: [usize; 2],
    ) -> Option<Feature> {
        let first = if motif == Motif::Wave { Stage::Profile } else { Stage::Offset };
        let joiners = self.joiners(step, first)?;
        let those = |test: &dyn Fn(usize, Stage) -> bool| -> Vec<usize> {
            joiners.iter().filter(|&&(i, stage)| test(i, stage)).map(|&(i, _)| i).collect()
        };
        // A numerator joins as the profile is made, as in `height / (1 + offset²)`, or even before.
        let heights = self
            .heights(&self.params[step], those(&|i, stage| stage >= Stage::Profile || self.is_linear_in(i)));
        let shapes = those(&|i, stage| stage < Stage::Beyond && !heights.contains(&i));
        let others: Vec<usize> = self.columns[step].iter().copied().filter(|&c| c != column).collect();
        let places = self.params[step].iter().copied().collect();
        let drifts = if motif == Motif::Peak { self.drifts(step, &others) } else { Vec::new() };
        Some(Feature { motif, leaf, arg, step, column, others, places, drifts, shapes, heights })
    }

    fn features(&self, site: [usize; 2]) -> Vec<Feature> {
        let mut features = Vec::<Feature>::new();
        for feature in self.seeds().into_iter().filter_map(|seed| self.feature(seed, site)) {
            // The parts of an offset in two covariates are no peaks of their own.
            if feature.motif == Motif::Peak && !feature.others.is_empty() {
                let is_part = |part: &Feature| {
                    part.motif == Motif::Peak
                        && part.others.is_empty()
                        && self.params[part.step].is_subset(&self.params[feature.step])
                };
                features.retain(|part| !is_part(part));
            }
            features.push(feature);
        }
        features
    }
}

impl Model {
    pub fn features(&self) -> Vec<Feature> {
        let mut features = Vec::new();
        for (leaf, own) in self.root.leaves().into_iter().enumerate() {
            for (arg, Arg(steps)) in own.args.iter().enumerate().filter(|(_, arg)| arg.degree() == 3) {
                features.extend(Reading::new(steps).features([leaf, arg]));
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
    first_column: usize,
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
        let first_column = first_param + model.parameters.len();
        let covariate = first_column + feature.column;
        Self { machine: Machine::new(&tape, &inputs), inputs, first_param, first_column, covariate }
    }

    /// Gives one of the other columns a new value.
    pub fn set_column(&mut self, column: usize, value: f64) {
        self.inputs[self.first_column + column] = value;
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
