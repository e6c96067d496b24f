//! Amplitudes that belong to a far origin. In `a * exp(-k * year)`, `a` is the curve's height in the year 0,
//! and moves by many powers of ten as `k` moves by its error. The same curve is easy to fit once its
//! amplitude is anchored: taken to be the height in the middle of the data.

use smallvec::SmallVec;

use crate::model::probability::expression::depends;
use crate::model::probability::ufunc;
use crate::model::resolved::Step;
use crate::model::{Arg, Leaf, Model, Part, Transform, cache};

/// What a step depends on.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Fixed,
    Params,
    Columns,
    /// A sum of terms, each a function of the parameters times one of the columns.
    Separable,
    Other,
}

/// An exponential or a power in one argument, and the amplitude that sets its size.
pub struct Anchor {
    /// The position of the leaf among the model's, and of the argument among the leaf's.
    place: [usize; 2],
    growth: usize,
    amplitude: usize,
    /// Whether it is their quotient that matters, and not their product.
    is_quotient: bool,
    /// The parameter that sets the amplitude, and stands nowhere else.
    pub param: usize,
    /// Whether the growth has no parameter, as with a known half-life.
    pub has_known_rate: bool,
    /// The steps under the growth that are functions of the columns alone.
    covariates: Vec<usize>,
}

/// Where a growth is made 1.
pub enum Mooring {
    /// At these values of its covariates.
    Middle(Vec<f64>),
    /// Where it cancels an amplitude that is held near this value, which may be too large to be squared.
    Held(f64),
}

/// A model with anchored amplitudes. Its other parameters are the original's.
pub struct Anchored {
    pub model: Model,
    /// For each free anchor: its parameter, that parameter's original value as an expression of the anchored
    /// values, and the reverse.
    pub maps: Vec<(usize, [Arg; 2])>,
}

fn forms(steps: &[Step]) -> Vec<Form> {
    use Form::*;
    let mut forms = Vec::<Form>::with_capacity(steps.len());
    for &step in steps {
        let own: SmallVec<[Form; 3]> =
            step.operands().into_iter().map(|at| forms[at]).filter(|&form| form != Fixed).collect();
        forms.push(match (step, step.name(), &own[..]) {
            (Step::Param(_), ..) => Params,
            (Step::Column(_), ..) => Columns,
            (_, _, []) => Fixed,
            (_, _, [first @ (Params | Columns), rest @ ..]) if rest.iter().all(|form| form == first) => {
                *first
            }
            (_, "multiply" | "divide" | "negative", _) if !own.contains(&Other) => Separable,
            (_, "add" | "subtract", _) if !own.contains(&Other) && !own.contains(&Params) => Separable,
            _ => Other,
        });
    }
    forms
}

/// The steps that `root` reads, itself included, short of those under a step that `is_leaf`.
fn cone(steps: &[Step], root: usize, is_leaf: impl Fn(usize) -> bool) -> Vec<usize> {
    let mut is_under = vec![false; root + 1];
    is_under[root] = true;
    for at in (0..=root).rev() {
        if is_under[at] && !is_leaf(at) {
            steps[at].operands().into_iter().for_each(|operand| is_under[operand] = true);
        }
    }
    (0..=root).filter(|&at| is_under[at]).collect()
}

/// One argument's steps, with what each depends on.
struct Reading<'a> {
    steps: &'a [Step],
    forms: Vec<Form>,
}

impl<'a> Reading<'a> {
    fn new(steps: &'a [Step]) -> Self {
        Self { steps, forms: forms(steps) }
    }

    fn is_growth(&self, at: usize) -> bool {
        use Form::*;
        let operands: SmallVec<[Form; 3]> =
            self.steps[at].operands().into_iter().map(|at| self.forms[at]).collect();
        match self.steps[at].name() {
            "exp" | "exp2" | "exp10" => matches!(operands[0], Separable | Columns),
            "power" | "float_power" => {
                matches!(operands[..], [Fixed | Params, Columns | Separable] | [Columns, Params])
            }
            _ => false,
        }
    }

    /// Whether the expression stays the same when the `growth` is multiplied by any number, and the `amplitude`
    /// by that number to this `power`.
    fn is_balanced(&self, growth: usize, amplitude: usize, power: i32) -> bool {
        let mut powers = SmallVec::<[i32; 32]>::new();
        for (at, &step) in self.steps.iter().enumerate() {
            let own: SmallVec<[i32; 3]> = step.operands().into_iter().map(|at| powers[at]).collect();
            powers.push(match (step, step.name(), &own[..]) {
                _ if at == growth => 1,
                _ if at == amplitude => power,
                _ if own.iter().all(|&power| power == 0) => 0,
                (Step::Power(_, n), _, &[a]) => a.saturating_mul(n),
                (_, "multiply", &[a, b]) => a.saturating_add(b),
                (_, "divide", &[a, b]) => a.saturating_sub(b),
                (_, "add" | "subtract", &[a, b]) if a == b => a,
                (_, "negative", &[a]) => a,
                _ => return false,
            });
        }
        powers.last() == Some(&0)
    }

    /// The step through which a parameter sets the size of a `growth`, and whether the two enter as their quotient.
    /// The parameter stands nowhere else, and can be solved for, as `start` can in `(K - start) / start`.
    fn amplitude(&self, param: Step, growth: usize) -> Option<(usize, bool)> {
        let (steps, root) = (self.steps, self.steps.len() - 1);
        let has_param = depends(steps, |step| step == param);
        let mut candidates = (0..root).filter(|&at| has_param[at] && self.forms[at] == Form::Params);
        candidates.find_map(|at| {
            let power = [-1, 1].into_iter().find(|&power| self.is_balanced(growth, at, power))?;
            let is_solvable = || {
                cone(steps, root, |own| own == at).into_iter().all(|own| steps[own] != param)
                    && Writer::default().ratio(steps, at, param, [param; 2]).is_some()
            };
            (!has_param[growth] && (steps[at] == param || is_solvable())).then_some((at, power == 1))
        })
    }
}

/// A numerator and a denominator, each with its value where some parameter is 0, and its slope in that.
type Ratio = [[u32; 2]; 2];

/// Writes the steps of a new expression.
#[derive(Default)]
pub(super) struct Writer(pub SmallVec<[Step; 1]>);

impl Writer {
    pub fn push(&mut self, step: Step) -> u32 {
        self.0.push(step);
        self.0.len() as u32 - 1
    }

    pub fn call(&mut self, name: &str, args: &[u32]) -> u32 {
        let index = ufunc::find(name).expect("it is a ufunc") as u8;
        self.push(Step::Apply(index, std::array::from_fn(|k| args.get(k).copied().unwrap_or(0))))
    }

    /// Copies a step whose operands have `moved`.
    pub fn repeat(&mut self, step: Step, moved: &[u32]) -> u32 {
        let operands: Vec<u32> = step.operands().into_iter().map(|at| moved[at]).collect();
        match step {
            Step::Power(_, n) => self.push(Step::Power(operands[0], n)),
            Step::Apply(..) => self.call(step.name(), &operands),
            Step::Pick { count, .. } => self.push(Step::Pick { key: operands[0], first: operands[1], count }),
            _ => self.push(step),
        }
    }

    /// Copies what `root` reads, with some steps replaced by inputs.
    pub fn copy(&mut self, steps: &[Step], root: usize, replaced: &[(usize, Step)]) -> u32 {
        let replacement = |at: usize| replaced.iter().find(|(own, _)| *own == at).map(|(_, step)| *step);
        let mut moved = vec![0; root + 1];
        for at in cone(steps, root, |at| replacement(at).is_some()) {
            moved[at] = self.repeat(replacement(at).unwrap_or(steps[at]), &moved);
        }
        moved[root]
    }

    /// A step as a ratio of lines in `param`, if it is one. `units` are the constants 0 and 1.
    fn ratio(&mut self, steps: &[Step], at: usize, param: Step, units: [Step; 2]) -> Option<Ratio> {
        let [zero, one] = units.map(|unit| self.push(unit));
        let mut ratios = vec![None::<Ratio>; at + 1];
        let has_param = depends(steps, |step| step == param);
        for at in cone(steps, at, |at| !has_param[at]) {
            let operands: Option<Vec<Ratio>> =
                steps[at].operands().into_iter().map(|at| ratios[at]).collect();
            ratios[at] = Some(match (steps[at].name(), operands.as_deref()) {
                _ if steps[at] == param => [[zero, one], [one, zero]],
                _ if !has_param[at] => [[self.copy(steps, at, &[]), zero], [one, zero]],
                ("multiply", Some(&[[a, b], [c, d]])) | ("divide", Some(&[[a, b], [d, c]])) => {
                    [self.times(a, c, zero)?, self.times(b, d, zero)?]
                }
                (name @ ("add" | "subtract"), Some(&[[a, b], [c, d]])) => {
                    let (left, right) = (self.times(a, d, zero)?, self.times(c, b, zero)?);
                    let term = |k: usize| match left[k] == zero && right[k] == zero {
                        true => zero,
                        false => self.call(name, &[left[k], right[k]]),
                    };
                    [[0, 1].map(term), self.times(b, d, zero)?]
                }
                _ => return None,
            });
        }
        ratios[at].filter(|_| has_param[at])
    }

    /// The product of two lines, if one of them has a slope of `zero`.
    fn times(&mut self, a: [u32; 2], b: [u32; 2], zero: u32) -> Option<[u32; 2]> {
        let (line, [factor, slope]) = if b[1] == zero { (a, b) } else { (b, a) };
        let scale = |term: u32| if term == zero { zero } else { self.call("multiply", &[term, factor]) };
        (slope == zero).then(|| line.map(scale))
    }

    /// The logarithm of a growth step, with some steps replaced by inputs. One for the growth itself is its log.
    fn log_growth(&mut self, steps: &[Step], growth: usize, replaced: &[(usize, Step)], base: Step) -> u32 {
        if let Some(&(_, log)) = replaced.iter().find(|(at, _)| *at == growth) {
            return self.push(log);
        }
        let operands: Vec<u32> =
            steps[growth].operands().into_iter().map(|at| self.copy(steps, at, replaced)).collect();
        let (base, exponent) = match operands[..] {
            [exponent] if steps[growth].calls(&["exp"]) => return exponent,
            [exponent] => (self.push(base), exponent),
            _ => (operands[0], operands[1]),
        };
        let log = self.call("log", &[base]);
        self.call("multiply", &[exponent, log])
    }
}

impl Anchor {
    fn steps<'m>(&self, model: &'m Model) -> &'m [Step] {
        &model.root.leaves()[self.place[0]].args[self.place[1]].0
    }

    /// Whether the parameter is the whole amplitude.
    fn is_bare(&self, model: &Model) -> bool {
        self.steps(model)[self.amplitude].operands().is_empty()
    }

    /// The factor that its parameter sets.
    pub fn amplitude(&self, model: &Model) -> Arg {
        let mut writer = Writer::default();
        writer.copy(self.steps(model), self.amplitude, &[]);
        Arg(writer.0)
    }

    /// The functions of the columns on which the growth depends.
    pub fn covariates(&self, model: &Model) -> Vec<Arg> {
        let alone = |&at: &usize| {
            let mut writer = Writer::default();
            writer.copy(self.steps(model), at, &[]);
            Arg(writer.0)
        };
        self.covariates.iter().map(alone).collect()
    }

    /// The parameter's value once the amplitude is multiplied by the growth at the `middle`, or divided by it.
    fn rescaled(
        &self,
        steps: &[Step],
        middle: &[(usize, Step)],
        [base, zero, one]: [Step; 3],
        divides: bool,
    ) -> Arg {
        let mut writer = Writer::default();
        let log = writer.log_growth(steps, self.growth, middle, base);
        let log = if divides { writer.call("negative", &[log]) } else { log };
        let (amplitude, factor) = (writer.copy(steps, self.amplitude, &[]), writer.call("exp", &[log]));
        let scaled = writer.call("multiply", &[amplitude, factor]);
        if steps[self.amplitude].operands().is_empty() {
            return Arg(writer.0);
        }
        let ratio = writer.ratio(steps, self.amplitude, Step::Param(self.param as u32), [zero, one]);
        let [above, below] = ratio.expect("an amplitude is a ratio of lines");
        // The root of the line `above - scaled * below`.
        let [value, slope] = [0, 1].map(|k| {
            let product = writer.call("multiply", &[scaled, below[k]]);
            writer.call("subtract", &[above[k], product])
        });
        // A huge slope is inverted through its logarithm, or the derivative would underflow.
        let size = writer.call("absolute", &[slope]);
        let (sign, log) = (writer.call("divide", &[size, slope]), writer.call("log", &[size]));
        let (signed, exponent) = (writer.call("multiply", &[value, sign]), writer.call("negative", &[log]));
        let inverse = writer.call("exp", &[exponent]);
        let quotient = writer.call("multiply", &[signed, inverse]);
        writer.call("negative", &[quotient]);
        Arg(writer.0)
    }
}

/// What an anchor changes in its argument.
struct Rewrite<'a> {
    anchor: &'a Anchor,
    /// The inputs that, in place of some steps, give the growth that is divided out.
    middle: Vec<(usize, Step)>,
    /// That of `exp2` or `exp10`.
    base: Step,
    /// A factor on the amplitude, if its parameter is held and so cannot take that in.
    unit: Option<Step>,
}

fn rewritten(steps: &[Step], rewrites: &[&Rewrite]) -> Arg {
    let (mut writer, mut moved) = (Writer::default(), Vec::new());
    for (at, &step) in steps.iter().enumerate() {
        let mut place = writer.repeat(step, &moved);
        for Rewrite { anchor, middle, base, unit } in rewrites {
            if at == anchor.growth {
                let logs = [&[][..], middle].map(|replaced| writer.log_growth(steps, at, replaced, *base));
                let difference = writer.call("subtract", &logs);
                place = writer.call("exp", &[difference]);
            } else if let Some(unit) = unit.filter(|_| at == anchor.amplitude) {
                let unit = writer.push(unit);
                place = writer.call("multiply", &[place, unit]);
            }
        }
        moved.push(place);
    }
    let mut tidy = Writer::default();
    tidy.copy(&writer.0, writer.0.len() - 1, &[]);
    Arg(tidy.0)
}

fn leaves_mut<'a>(part: &'a mut Part, found: &mut Vec<&'a mut Leaf>) {
    match part {
        Part::Leaf(leaf) => found.push(leaf),
        Part::Mixture(crate::model::Mixture { parts, .. }) | Part::Joint(parts) => {
            parts.iter_mut().for_each(|part| leaves_mut(part, found))
        }
        Part::Gaussian(_) => {}
    }
}

impl Model {
    /// The amplitudes that could be anchored. Parameters that are `held` count last.
    pub fn anchors(&self, held: &[bool], with_known_rates: bool) -> Vec<Anchor> {
        let mut found = Vec::<Anchor>::new();
        for (l, leaf) in self.root.leaves().into_iter().enumerate() {
            for (a, arg) in leaf.args.iter().enumerate().filter(|(_, arg)| arg.degree() > 0) {
                let reading = Reading::new(&arg.0);
                let is_wanted = |at: usize| with_known_rates || reading.forms[at] != Form::Columns;
                for growth in (0..arg.0.len()).filter(|&at| is_wanted(at) && reading.is_growth(at)) {
                    let scales = |param: usize| {
                        let is_spare = self.is_lone(param) && found.iter().all(|other| other.param != param);
                        let (amplitude, is_quotient) =
                            is_spare.then(|| reading.amplitude(Step::Param(param as u32), growth))??;
                        Some((amplitude, param, is_quotient))
                    };
                    let Some((amplitude, param, is_quotient)) =
                        arg.params().filter_map(scales).min_by_key(|found| held[found.1])
                    else {
                        continue;
                    };
                    if found.iter().any(|other| (other.place, other.amplitude) == ([l, a], amplitude)) {
                        continue;
                    }
                    let is_covariate = |at: usize| at != growth && reading.forms[at] == Form::Columns;
                    let covariates = cone(&arg.0, growth, is_covariate)
                        .into_iter()
                        .filter(|&at| is_covariate(at))
                        .collect();
                    let (place, has_known_rate) = ([l, a], reading.forms[growth] == Form::Columns);
                    found.push(Anchor {
                        place,
                        growth,
                        amplitude,
                        is_quotient,
                        param,
                        has_known_rate,
                        covariates,
                    });
                }
            }
        }
        found
    }

    /// Whether a parameter stands in one expression alone.
    fn is_lone(&self, param: usize) -> bool {
        let parameter = &self.parameters[param];
        parameter.uses == 1
            && parameter.transform == Transform::Linear
            && self.measured_params().all(|own| own != param)
    }

    /// The same likelihood with these anchors. A free anchored parameter keeps only the bounds that set its sign.
    pub fn anchored(&self, anchors: &[(Anchor, Mooring)]) -> Anchored {
        let (mut model, mut maps, mut rewrites) = (self.clone(), Vec::new(), Vec::new());
        for (anchor, mooring) in anchors {
            let steps = anchor.steps(self);
            let mut constant = |value: f64| {
                model.constants.push(value);
                Step::Constant(model.constants.len() as u32 - 1)
            };
            let base = constant(if steps[anchor.growth].calls(&["exp2"]) { 2.0 } else { 10.0 });
            let numbers = [base, constant(0.0), constant(1.0)];
            let (middle, unit) = match mooring {
                Mooring::Middle(middles) => {
                    (anchor.covariates.iter().zip(middles).map(|(&at, &x)| (at, constant(x))).collect(), None)
                }
                Mooring::Held(value) => {
                    let log = pxfm::f_log(value.abs());
                    let log = constant(if anchor.is_quotient { log } else { -log });
                    (vec![(anchor.growth, log)], Some(constant(value.abs().recip())))
                }
            };
            if unit.is_none() {
                let map = |divides: bool| anchor.rescaled(steps, &middle, numbers, divides);
                maps.push((anchor.param, [map(!anchor.is_quotient), map(anchor.is_quotient)]));
                let (parameter, is_bare) = (&mut model.parameters[anchor.param], anchor.is_bare(self));
                parameter.lower = if is_bare && parameter.lower >= 0.0 { 0.0 } else { f64::NEG_INFINITY };
                parameter.upper = if is_bare && parameter.upper <= 0.0 { 0.0 } else { f64::INFINITY };
            }
            rewrites.push(Rewrite { anchor, middle, base, unit });
        }
        let mut leaves = Vec::new();
        leaves_mut(&mut model.root, &mut leaves);
        for (anchor, _) in anchors {
            let own: Vec<_> =
                rewrites.iter().filter(|rewrite| rewrite.anchor.place == anchor.place).collect();
            leaves[anchor.place[0]].args[anchor.place[1]] = rewritten(anchor.steps(self), &own);
        }
        model.key = cache::transcribe((&self.key, &model.root, model.constants.len()));
        Anchored { model, maps }
    }
}
