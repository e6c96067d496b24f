//! Linear predictors: the sums of coefficients times covariates in a model's arguments, however they are written.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::anchors::Writer;
use crate::expr::Expr;
use crate::model::probability::expression::{depends, step_values};
use crate::model::resolved::Step;
use crate::model::{Arg, Model, Part, Scope, Transform, Weight, compiled};

/// Predictors pay once they take the place of this many more coefficients than there are of them, and of a
/// third of all the parameters.
const LEAST_SAVED: usize = 9;

/// What a coefficient is multiplied by.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Covariate {
    Ones,
    Column(usize),
    /// One of [`Predictors::computed`].
    Computed(usize),
}

/// A factor that is 1 in the rows of one level, and 0 in the others.
#[derive(Clone, Copy)]
pub struct Indicator {
    pub key: Covariate,
    /// The constant that is the level's code.
    pub code: usize,
    /// The lookup that it comes from, if every row must have one of that lookup's coefficients.
    pub lookup: Option<usize>,
}

pub struct Term {
    pub param: usize,
    /// 1 or -1.
    pub sign: f64,
    pub covariate: Covariate,
    pub level: Option<Indicator>,
}

impl Term {
    pub fn is_intercept(&self) -> bool {
        self.covariate == Covariate::Ones && self.level.is_none()
    }

    /// What it shares with the other levels of its factor.
    pub fn factor(&self) -> Option<(Covariate, Covariate, Option<usize>)> {
        self.level.map(|level| (self.covariate, level.key, level.lookup))
    }
}

pub struct Predictors {
    /// The terms of each predictor.
    pub terms: Vec<Vec<Term>>,
    /// The model's parts with each predictor as one more parameter, and 0 and 1 as two more constants.
    root: Part,
    /// Steps that use no parameter, and those of them that are covariates.
    steps: Vec<Step>,
    computed: Vec<u32>,
}

/// A sign, and a step that it multiplies; none stands for 1.
type Factor = (f64, Option<u32>);

/// Takes the predictors out of one argument after another.
struct Extractor {
    /// Those of the model's own parameters, after which the predictors are numbered.
    transforms: Vec<Transform>,
    zero: Step,
    one: Step,
    terms: Vec<Vec<Term>>,
    covariates: Writer,
    computed: Vec<u32>,
}

/// An argument's steps, with what each depends on.
struct Reading<'a> {
    steps: &'a [Step],
    has_param: Vec<bool>,
    /// A coefficient that moves in its reciprocal may be infinite.
    has_reciprocal: Vec<bool>,
    /// The place among the covariates' steps of each step that has no parameter.
    places: Vec<u32>,
}

impl Reading<'_> {
    /// The operands in which a step is linear, if its others have no parameter; otherwise none.
    fn linear_operands(&self, at: usize) -> Vec<usize> {
        let (step, mut operands) = (self.steps[at], self.steps[at].operands());
        let has_param = |k: usize| self.has_param[operands[k]];
        let is_linear = match step.name() {
            "add" | "subtract" | "negative" | "positive" => true,
            "multiply" => has_param(0) != has_param(1),
            "divide" => !has_param(1),
            "where" => !has_param(0),
            "pick" => !has_param(0) && !self.has_reciprocal[at],
            _ => false,
        };
        operands.retain(|&operand| is_linear && self.has_param[operand]);
        operands
    }

    /// For each step, whether it is best taken as a predictor: whether it has a term with a column, and either
    /// has more terms or is the whole argument, and is not merely part of a longer sum.
    fn predictors(&self) -> Vec<bool> {
        let (count, has_column) =
            (self.steps.len(), depends(self.steps, |step| matches!(step, Step::Column(_))));
        let (mut terms, mut varies, mut is_used) = (vec![0u8; count], vec![false; count], vec![false; count]);
        for (at, step) in self.steps.iter().enumerate() {
            let (operands, linear) = (step.operands(), self.linear_operands(at));
            let own = u8::from(matches!(step, Step::Param(_)));
            terms[at] = linear.iter().fold(own, |sum, &operand| sum.saturating_add(terms[operand]));
            let is_scaled = !step.calls(&["add", "subtract"])
                && operands.iter().any(|&operand| has_column[operand] && !self.has_param[operand]);
            varies[at] = terms[at] > 0 && (is_scaled || linear.iter().any(|&operand| varies[operand]));
            operands.into_iter().filter(|_| linear.is_empty()).for_each(|operand| is_used[operand] = true);
        }
        (0..count).map(|at| varies[at] && (at + 1 == count || is_used[at] && terms[at] > 1)).collect()
    }
}

impl Extractor {
    /// The step of a factor, without its sign.
    fn magnitude(&mut self, (_, step): Factor) -> u32 {
        step.unwrap_or_else(|| self.covariates.push(self.one))
    }

    fn sum(&mut self, a: Factor, b: Factor) -> Factor {
        let operands = [self.magnitude(a), self.magnitude(b)];
        (a.0, Some(self.covariates.call(if a.0 == b.0 { "add" } else { "subtract" }, &operands)))
    }

    /// The factor on operand `k` of a linear step, given that on the step.
    fn pass_down(&mut self, reading: &Reading, at: usize, k: usize, factor: Factor) -> Factor {
        let (name, operands) = (reading.steps[at].name(), reading.steps[at].operands());
        let other = |k: usize| reading.places[operands[k]];
        let step = match (name, factor.1) {
            ("multiply", None) => other(1 - k),
            ("multiply", Some(own)) => self.covariates.call(name, &[own, other(1 - k)]),
            ("divide", _) => {
                let own = self.magnitude(factor);
                self.covariates.call(name, &[own, other(1)])
            }
            ("where", _) => {
                let (own, zero) = (self.magnitude(factor), self.covariates.push(self.zero));
                self.covariates
                    .call(name, &if k == 1 { [other(0), own, zero] } else { [other(0), zero, own] })
            }
            _ if name == "negative" || name == "subtract" && k == 1 => return (-factor.0, factor.1),
            _ => return factor,
        };
        (factor.0, Some(step))
    }

    /// The terms of the sum at step `root`. Each step is visited once, after all that use it.
    fn terms_of(&mut self, reading: &Reading, root: usize) -> Vec<Term> {
        let (mut factors, mut terms) = (BTreeMap::from([(root, (1.0, None))]), Vec::new());
        while let Some((at, factor)) = factors.pop_last() {
            let linear = reading.linear_operands(at);
            match reading.steps[at] {
                Step::Param(param) => terms.push(self.term(param, factor)),
                Step::Pick { .. } if !linear.is_empty() => {
                    terms.extend(self.terms_by_level(reading, at, factor));
                    continue;
                }
                _ => {}
            }
            for (k, operand) in reading.steps[at].operands().into_iter().enumerate() {
                if linear.contains(&operand) {
                    let share = self.pass_down(reading, at, k, factor);
                    let total = factors.get(&operand).map_or(share, |&known| self.sum(known, share));
                    factors.insert(operand, total);
                }
            }
        }
        // A design can centre its columns only if the intercept comes first.
        terms.sort_by_key(|term| (!term.is_intercept(), term.factor(), term.param));
        terms
    }

    /// A parameter times a factor, which may be a dummy such as `col("lot") == 3`.
    fn term(&mut self, param: u32, (sign, step): Factor) -> Term {
        let steps = &self.covariates.0;
        let compared = step.map(|at| steps[at as usize]).filter(|step| step.calls(&["equal"]));
        let level = match compared
            .iter()
            .flat_map(|step| step.operands())
            .map(|at| steps[at])
            .collect::<Vec<_>>()[..]
        {
            [Step::Column(c), Step::Constant(code)] | [Step::Constant(code), Step::Column(c)] => {
                Some(Indicator { key: Covariate::Column(c as usize), code: code as usize, lookup: None })
            }
            _ => None,
        };
        Term {
            param: param as usize,
            sign,
            covariate: self.covariate(step.filter(|_| level.is_none())),
            level,
        }
    }

    /// The terms of the lookup at step `at`, times a factor.
    fn terms_by_level(&mut self, reading: &Reading, at: usize, (sign, step): Factor) -> Vec<Term> {
        let operands = reading.steps[at].operands();
        let (codes, values) = operands[1..].split_at(operands.len() / 2);
        let (key, covariate) = (self.covariate(Some(reading.places[operands[0]])), self.covariate(step));
        let lookup = values.iter().all(|&value| reading.has_param[value]).then_some(at);
        let term = |(&code, &value): (&usize, &usize)| match (reading.steps[code], reading.steps[value]) {
            (Step::Constant(code), Step::Param(param)) => Some(Term {
                param: param as usize,
                sign,
                covariate,
                level: Some(Indicator { key, code: code as usize, lookup }),
            }),
            _ => None,
        };
        codes.iter().zip(values).filter_map(term).collect()
    }

    fn covariate(&mut self, step: Option<u32>) -> Covariate {
        match step.map(|at| (at, self.covariates.0[at as usize])) {
            None => Covariate::Ones,
            Some((_, Step::Column(column))) => Covariate::Column(column as usize),
            Some((at, _)) => {
                self.computed.push(at);
                Covariate::Computed(self.computed.len() - 1)
            }
        }
    }

    /// What is left of a linear step when its terms are taken out, from what is `left` of its operands.
    fn remainder(
        &self,
        reading: &Reading,
        at: usize,
        left: &[Option<u32>],
        writer: &mut Writer,
    ) -> Option<u32> {
        let name = reading.steps[at].name();
        let operands: Vec<_> =
            reading.steps[at].operands().into_iter().map(|operand| left[operand]).collect();
        match (name, &operands[..]) {
            ("add" | "subtract", &[a, None]) | ("add", &[None, a]) => a,
            ("subtract", &[None, Some(b)]) => Some(writer.call("negative", &[b])),
            ("pick", [_, rest @ ..]) => {
                let count = rest.len() / 2;
                rest[count..].iter().find(|value| value.is_some())?;
                let first = writer.0.len() as u32;
                rest.iter()
                    .for_each(|own| _ = writer.push(own.map_or(self.zero, |at| writer.0[at as usize])));
                Some(writer.push(Step::Pick { key: operands[0]?, first, count: count as u32 }))
            }
            ("where", &[_, None, None]) => None,
            ("where", _) => {
                let zero = writer.push(self.zero);
                Some(writer.call(name, &Vec::from_iter(operands.iter().map(|own| own.unwrap_or(zero)))))
            }
            _ => Some(writer.call(name, &operands.into_iter().collect::<Option<Vec<_>>>()?)),
        }
    }

    /// Writes each predictor in an argument as a parameter, plus its offset or whatever else was added to it.
    fn reduce(&mut self, arg: &mut Arg) {
        let steps = &arg.0[..];
        let has_param = depends(steps, |step| matches!(step, Step::Param(_)));
        let has_reciprocal = depends(
            steps,
            |step| matches!(step, Step::Param(i) if self.transforms[i as usize] == Transform::Reciprocal),
        );
        let mut reading = Reading { steps, has_param, has_reciprocal, places: Vec::new() };
        let is_predictor = reading.predictors();
        if !is_predictor.contains(&true) {
            return;
        }
        let (mut writer, mut moved, mut left) = (Writer::default(), Vec::new(), Vec::new());
        for (at, &step) in steps.iter().enumerate() {
            let place = if reading.has_param[at] { 0 } else { self.covariates.repeat(step, &reading.places) };
            reading.places.push(place);
            let mut whole = writer.repeat(step, &moved);
            left.push(match step {
                Step::Param(_) => None,
                _ if reading.linear_operands(at).is_empty() => Some(whole),
                _ => self.remainder(&reading, at, &left, &mut writer),
            });
            if is_predictor[at] {
                let terms = self.terms_of(&reading, at);
                let own = writer.push(Step::Param((self.transforms.len() + self.terms.len()) as u32));
                self.terms.push(terms);
                // It must stay an expression, since only those are taken to cross an argument's limits.
                whole = match left[at] {
                    Some(rest) => writer.call("add", &[own, rest]),
                    None => writer.call("positive", &[own]),
                };
            }
            moved.push(whole);
        }
        let mut tidy = Writer::default();
        tidy.copy(&writer.0, moved[steps.len() - 1] as usize, &[]);
        *arg = Arg(tidy.0);
    }

    fn part(&mut self, part: &mut Part) {
        match part {
            Part::Leaf(leaf) => leaf.args.iter_mut().for_each(|arg| self.reduce(arg)),
            Part::Gaussian(gaussian) => {
                gaussian.mu.iter_mut().chain(&mut gaussian.sigma).for_each(|arg| self.reduce(arg))
            }
            Part::Mixture(mixture) => {
                for weight in &mut mixture.weights {
                    if let Weight::Given(arg) = weight {
                        self.reduce(arg);
                    }
                }
                mixture.parts.iter_mut().for_each(|part| self.part(part));
            }
            Part::Joint(parts) => parts.iter_mut().for_each(|part| self.part(part)),
        }
    }
}

impl Model {
    /// Its predictors, if they hold so many of the parameters that are `sought` as to be treated as wholes.
    pub fn wide_predictors(&self, sought: impl Fn(usize) -> bool) -> Option<Arc<Predictors>> {
        let count = (0..self.parameters.len()).filter(|&i| sought(i)).count();
        if count <= LEAST_SAVED {
            return None;
        }
        let predictors = self.predictors();
        let saved =
            |terms: &Vec<Term>| terms.iter().filter(|term| sought(term.param)).count().saturating_sub(1);
        let saved: usize = predictors.terms.iter().map(saved).sum();
        (saved >= LEAST_SAVED.max(count / 3)).then_some(predictors)
    }

    pub fn predictors(&self) -> Arc<Predictors> {
        compiled(&[self], "predictors", || {
            let [zero, one] = [0, 1].map(|k| Step::Constant(self.constants.len() as u32 + k));
            let (transforms, mut root) =
                (self.parameters.iter().map(|own| own.transform).collect(), self.root.clone());
            let mut extractor = Extractor {
                transforms,
                zero,
                one,
                terms: Vec::new(),
                covariates: Writer::default(),
                computed: Vec::new(),
            };
            extractor.part(&mut root);
            let Extractor { terms, covariates, computed, .. } = extractor;
            Predictors { terms, root, steps: covariates.0.into_vec(), computed }
        })
    }
}

impl Predictors {
    /// The parts of the model, in terms of the predictors. Only a scope from [`Predictors::bind`] can read them.
    pub fn root(&self) -> &Part {
        &self.root
    }

    /// The predictor that an argument of [`Predictors::root`] is, and whether anything is added to it that has no
    /// parameter.
    pub fn as_predictor(&self, model: &Model, arg: &Arg) -> Option<(usize, bool)> {
        let [.., Step::Param(own), last] = arg.0[..] else { return None };
        let index = (own as usize).checked_sub(model.parameters.len())?;
        (arg.params().count() == 1 && last.calls(&["add", "positive"]))
            .then_some((index, last.calls(&["add"])))
    }

    /// The model's scope, with these `values` of the predictors.
    pub fn bind<'g>(&self, scope: &Scope<'g>, values: &[Expr<'g>]) -> Scope<'g> {
        let mut scope = scope.clone();
        scope.constants.extend([0.0, 1.0].map(|x| scope.graph.number(x)));
        scope.params.extend(values);
        scope
    }

    /// The covariates that are functions of columns and constants.
    pub fn computed<'g>(&self, scope: &Scope<'g>) -> Vec<Expr<'g>> {
        let scope = self.bind(scope, &[]);
        let values = step_values(&self.steps, |step| scope.input(step));
        self.computed.iter().map(|&at| values[at as usize]).collect()
    }
}
