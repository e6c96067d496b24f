//! Amplitudes that belong to a far origin. In `a * exp(-k * year)`, `a` is the curve's height in the year 0,
//! and moves by many powers of ten as `k` moves by its error. The same curve is easy to fit once its
//! amplitude is anchored: taken to be the height in the middle of the data.

use smallvec::SmallVec;

use super::structure::Step;
use super::{Arg, Chart, Leaf, Model, Part, cache, ufunc};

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

/// An exponential or a power in one argument, and the amplitude that multiplies it.
pub struct Anchor {
    /// The position of the leaf among the model's, and of the argument among the leaf's.
    place: [usize; 2],
    growth: usize,
    amplitude: usize,
    /// Whether one of the two divides the other.
    is_quotient: bool,
    /// The parameter that sets the amplitude, and stands nowhere else.
    pub param: usize,
    /// The steps under the growth that are functions of the columns alone.
    covariates: Vec<usize>,
}

/// Where a growth is made 1.
pub enum Mooring {
    /// At these values of its covariates.
    Middle(Vec<f64>),
    /// Where it cancels an amplitude that is held at this value, which may be too large to be squared.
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

/// One argument's steps, as a tree of products.
struct Reading<'a> {
    steps: &'a [Step],
    forms: Vec<Form>,
    readers: Vec<Vec<usize>>,
}

impl<'a> Reading<'a> {
    fn new(steps: &'a [Step]) -> Self {
        let mut readers = vec![Vec::new(); steps.len()];
        for (at, step) in steps.iter().enumerate() {
            step.operands().into_iter().for_each(|operand| readers[operand].push(at));
        }
        Self { steps, forms: forms(steps), readers }
    }

    fn is_growth(&self, at: usize) -> bool {
        use Form::*;
        let operands: SmallVec<[Form; 3]> =
            self.steps[at].operands().into_iter().map(|at| self.forms[at]).collect();
        match self.steps[at].name() {
            "exp" | "exp2" | "exp10" => operands[0] == Separable,
            "power" | "float_power" => {
                matches!(operands[..], [Fixed, Separable] | [Params, Columns | Separable] | [Columns, Params])
            }
            _ => false,
        }
    }

    /// The largest product that a step is a factor of, and read by nothing else; and whether it divides there.
    fn product(&self, mut at: usize) -> (usize, bool) {
        let mut divides = false;
        while let [reader] = self.readers[at][..]
            && self.steps[reader].calls(&["multiply", "divide", "negative"])
        {
            divides ^= self.steps[reader].calls(&["divide"]) && self.steps[reader].operands()[1] == at;
            at = reader;
        }
        (at, divides)
    }

    /// The factor that a parameter's step sets: itself, or a sum of parameters of which it is a term.
    fn amplitude(&self, param: usize) -> usize {
        match self.readers[param][..] {
            [sum] if self.steps[sum].calls(&["add", "subtract"]) && self.forms[sum] == Form::Params => sum,
            _ => param,
        }
    }
}

/// Writes the steps of a new expression.
#[derive(Default)]
struct Writer(SmallVec<[Step; 1]>);

impl Writer {
    fn push(&mut self, step: Step) -> u32 {
        self.0.push(step);
        self.0.len() as u32 - 1
    }

    fn call(&mut self, name: &str, args: &[u32]) -> u32 {
        let index = ufunc::find(name).expect("it is a ufunc") as u8;
        self.push(Step::Apply(index, std::array::from_fn(|k| args.get(k).copied().unwrap_or(0))))
    }

    /// Copies a step whose operands have `moved`.
    fn repeat(&mut self, step: Step, moved: &[u32]) -> u32 {
        let operands: Vec<u32> = step.operands().into_iter().map(|at| moved[at]).collect();
        match step {
            Step::Power(_, n) => self.push(Step::Power(operands[0], n)),
            Step::Apply(..) => self.call(step.name(), &operands),
            _ => self.push(step),
        }
    }

    /// Copies what `root` reads, with some steps replaced by inputs.
    fn copy(&mut self, steps: &[Step], root: usize, replaced: &[(usize, Step)]) -> u32 {
        let replacement = |at: usize| replaced.iter().find(|(own, _)| *own == at).map(|(_, step)| *step);
        let mut moved = vec![0; root + 1];
        for at in cone(steps, root, |at| replacement(at).is_some()) {
            moved[at] = self.repeat(replacement(at).unwrap_or(steps[at]), &moved);
        }
        moved[root]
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
    fn rescaled(&self, steps: &[Step], middle: &[(usize, Step)], base: Step, divides: bool) -> Arg {
        let mut writer = Writer::default();
        let log = writer.log_growth(steps, self.growth, middle, base);
        let log = if divides { writer.call("negative", &[log]) } else { log };
        let (amplitude, factor) = (writer.copy(steps, self.amplitude, &[]), writer.call("exp", &[log]));
        let scaled = writer.call("multiply", &[amplitude, factor]);
        if let [first, second] = steps[self.amplitude].operands()[..] {
            let is_first = steps[first] == Step::Param(self.param as u32);
            let other = writer.copy(steps, if is_first { second } else { first }, &[]);
            match (steps[self.amplitude].name(), is_first) {
                ("add", _) => writer.call("subtract", &[scaled, other]),
                (_, true) => writer.call("add", &[scaled, other]),
                (_, false) => writer.call("subtract", &[other, scaled]),
            };
        }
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
        Part::Mixture(super::Mixture { parts, .. }) | Part::Joint(parts) => {
            parts.iter_mut().for_each(|part| leaves_mut(part, found))
        }
        Part::Gaussian(_) => {}
    }
}

impl Model {
    /// The amplitudes that could be anchored. Parameters that are `held` count last.
    pub fn anchors(&self, held: &[bool]) -> Vec<Anchor> {
        let mut found = Vec::<Anchor>::new();
        for (l, leaf) in self.root.leaves().into_iter().enumerate() {
            for (a, arg) in leaf.args.iter().enumerate().filter(|(_, arg)| arg.degree() == 3) {
                let reading = Reading::new(&arg.0);
                for growth in (0..arg.0.len()).filter(|&at| reading.is_growth(at)) {
                    let (product, divides) = reading.product(growth);
                    let scales = |(at, step): (usize, &Step)| {
                        let (&Step::Param(param), amplitude) = (step, reading.amplitude(at)) else {
                            return None;
                        };
                        let (param, (own, is_divisor)) = (param as usize, reading.product(amplitude));
                        let is_spare = self.is_lone(param) && found.iter().all(|other| other.param != param);
                        (own == product && is_spare).then_some((amplitude, param, is_divisor != divides))
                    };
                    let Some((amplitude, param, is_quotient)) =
                        arg.0.iter().enumerate().filter_map(scales).min_by_key(|found| held[found.1])
                    else {
                        continue;
                    };
                    if found.iter().any(|other| (other.place, other.amplitude) == ([l, a], amplitude)) {
                        continue;
                    }
                    let is_covariate = |at: usize| reading.forms[at] == Form::Columns;
                    let covariates = cone(&arg.0, growth, is_covariate)
                        .into_iter()
                        .filter(|&at| is_covariate(at))
                        .collect();
                    found.push(Anchor { place: [l, a], growth, amplitude, is_quotient, param, covariates });
                }
            }
        }
        found
    }

    /// Whether a parameter stands in one expression alone.
    fn is_lone(&self, param: usize) -> bool {
        let parameter = &self.parameters[param];
        parameter.uses == 1
            && parameter.chart == Chart::Linear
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
                let map = |divides: bool| anchor.rescaled(steps, &middle, base, divides);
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
