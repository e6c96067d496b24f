//! A model's negative log-likelihood and its derivatives, as a tape or by way of its predictors.

use std::sync::Arc;

use smallvec::SmallVec;

use super::rebase::rebase;
use super::row_tapes::RowTapes;
use super::wide::Wide;
use crate::data::{Dataset, Field, Layout};
use crate::error::Result;
use crate::expr::{Differentiator, Expr, Graph, Machine, Rows, Tape, Tier};
use crate::family::Smoothing;
use crate::fit::nonsmooth::{barrier_term, shortfall_term};
use crate::fit::{Coordinates, Work};
use crate::math::linalg::Matrix;
use crate::model::{Model, Predictors, Purpose, Scope, compiled, try_compiled};
use crate::optimize::{Objective, Quadratic};
use crate::parallel::Control;

/// Past this many, a tape takes tenths of a second to compile and a step takes milliseconds.
const MANY_PARAMETERS: usize = 40;
/// The most variables whose second derivatives in each other a tape writes out.
pub const MAX_ENTANGLED: usize = 400;
/// The least ratio of curvatures that survives in a Hessian, and in its products with given directions.
const RESOLUTIONS: [f64; 2] = [1e-13, 1e-26];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Goal {
    Likelihood,
    /// To make each row's log-probability equal to the table's target.
    Match,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Output {
    /// A [`Quadratic`].
    Derivatives,
    /// One whose Hessian is the variance of the gradient: a sandwich's filling.
    Scores,
    /// A [`Quadratic`] of the logarithmic barrier at the arguments' limits.
    Barrier,
    /// A [`Quadratic`] of a penalty on rows that are nearer those limits than the rounding's width.
    Shortfall,
}

/// Everything but the model that decides a tape.
///
/// Its data tier's inputs are a factor on the rows, less 1, and the moves of the constraints. Its step
/// tier's are the origin, the coordinates, the rounding and, if it is `rebased`, the basis.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Plan {
    pub layout: Layout,
    pub held: Vec<bool>,
    pub goal: Goal,
    pub purpose: Purpose,
    pub rounded: bool,
    pub rebased: bool,
    pub output: Output,
}

/// What a plan's inputs stand for in a graph.
pub(super) struct Inputs<'g> {
    pub scope: Scope<'g>,
    /// The coordinates, or the steps along the basis.
    pub x: Vec<Expr<'g>>,
    pub factor: Expr<'g>,
    /// That of the smoothing.
    pub width: Expr<'g>,
    /// Pins the sum of each mixture's free weights.
    pub penalty: Expr<'g>,
}

/// What one evaluation takes.
pub struct Cost {
    pub reads_rows: bool,
    /// A rough time.
    pub nanos: f64,
}

impl Plan {
    pub fn new(layout: &Layout, held: &[bool], goal: Goal) -> Self {
        let (purpose, output) = (Purpose::Repeated, Output::Derivatives);
        Self {
            layout: layout.clone(),
            held: held.into(),
            goal,
            purpose,
            rounded: false,
            rebased: false,
            output,
        }
    }

    /// The plain tape, which has a node for each second derivative.
    pub fn tape(&self, model: &Model) -> Arc<Tape> {
        compiled(&[model], ("fit", self), || self.compile(model))
    }

    fn free(&self) -> usize {
        self.held.iter().filter(|&&held| !held).count()
    }

    /// What `compile` makes for `task`. The call can be stopped while that runs for many parameters.
    fn unless_stopped<T: Send + Sync + 'static>(
        &self,
        (model, task): (&Model, &str),
        control: &Control,
        compile: impl FnOnce(&Self, &Model) -> T + Send + 'static,
    ) -> Result<Arc<T>> {
        try_compiled(&[model], (task, self), || {
            if self.free() <= MANY_PARAMETERS {
                return Ok(compile(self, model));
            }
            let (plan, model) = (self.clone(), model.clone());
            control.wait_for(move || compile(&plan, &model))
        })
    }

    fn plain_tape(&self, model: &Model, control: &Control) -> Result<Arc<Tape>> {
        self.unless_stopped((model, "fit"), control, Self::compile)
    }

    /// The tapes of a model that is wide enough to be fitted by way of its predictors.
    fn row_tapes(&self, model: &Model, control: &Control) -> Result<Option<Arc<RowTapes>>> {
        let Some(predictors) = wide_predictors(model, &self.held) else { return Ok(None) };
        let compile = |plan: &Self, model: &Model| plan.compile_rows(model, predictors).map(Arc::new);
        Ok(Option::clone(&*self.unless_stopped((model, "rows"), control, compile)?))
    }

    pub fn cost(&self, model: &Model, rows: usize, control: &Control) -> Result<Cost> {
        if let Some(tapes) = self.row_tapes(model, control)? {
            let terms =
                tapes.predictors.terms.iter().flatten().filter(|term| term.level.is_none()).count() as f64;
            let own = tapes.tables.iter().map(|table| table.tape.row_nanos()).fold(0.0, f64::max);
            return Ok(Cost { reads_rows: true, nanos: rows as f64 * (own + terms * (0.5 + terms / 50.0)) });
        }
        let tape = self.plain_tape(model, control)?;
        Ok(Cost { reads_rows: tape.reads_rows(Tier::Step), nanos: tape.nanos(Tier::Step, rows) })
    }

    pub(super) fn inputs<'g>(&self, graph: &'g Graph, model: &Model) -> Inputs<'g> {
        let coordinates = Coordinates::new(model, &self.held);
        let (m, constants) = (coordinates.len(), graph.inputs(Tier::Constant, model.constants.len()));
        let factor = graph.inputs(Tier::Data, 1)[0] + 1.0;
        let mut scope = Scope::with(graph, model, constants, graph.inputs(Tier::Step, self.held.len()));
        let (mut x, smoothing) = (graph.inputs(Tier::Step, m), graph.inputs(Tier::Step, 2));
        let mut variables = x.clone();
        if self.rebased {
            let basis = graph.inputs(Tier::Step, m * m);
            variables = graph.inputs(Tier::Step, m);
            for (x, row) in x.iter_mut().zip(basis.chunks(m.max(1))) {
                *x = row.iter().zip(&variables).fold(*x, |x, (&b, &u)| x + b * u);
            }
        }
        scope.differentiable = true;
        scope.smoothing = self.rounded.then(|| Smoothing { width: smoothing[0], expected: smoothing[1] });
        scope.never_exact = (0..model.modelled).filter(|&c| !self.layout.has_exact(c)).collect();
        let mut penalty = coordinates.bind(&mut scope, &x);
        if coordinates.is_coupled() {
            let rows =
                |table| graph.number(1.0).sum(table, scope.weights(&self.layout, table).map(Expr::abs));
            let size =
                (0..self.layout.groups.len()).map(rows).fold(graph.number(1.0), |size, own| size + own);
            penalty = penalty * size * factor;
        }
        Inputs { scope, x: variables, factor, width: smoothing[0], penalty }
    }

    /// What a margin with this `slack` adds to a barrier or a shortfall.
    pub(super) fn margin_term<'g>(&self, slack: Expr<'g>, width: Expr<'g>) -> Expr<'g> {
        if self.output == Output::Barrier { barrier_term(slack) } else { shortfall_term(slack, width) }
    }

    fn compile(&self, model: &Model) -> Tape {
        let graph = Graph::default();
        let Inputs { scope, x, factor, width, penalty } = self.inputs(&graph, model);
        let (constraints, zero) = (scope.constraints(model), graph.number(0.0));
        let tables =
            || self.layout.groups.iter().enumerate().map(|(table, kinds)| (table, scope.on(table, kinds)));
        let mut differentiator = Differentiator::new(&graph, &x);
        let value = match (self.output, self.goal) {
            (Output::Scores, _) => {
                // An outside measurement varies as much as it informs.
                let mut variance = differentiator.second_order(-constraints).1;
                for (table, scope) in tables() {
                    let scores = differentiator.gradient(scope.row_term(&model.root));
                    let products = (0..x.len()).flat_map(|i| (0..=i).map(move |j| (i, j)));
                    for (entry, (i, j)) in variance.iter_mut().zip(products) {
                        if scores[i] != zero && scores[j] != zero {
                            let weighted = if self.layout.weighted {
                                scores[i] * scope.field(table, Field::Variance)
                            } else {
                                scores[i]
                            };
                            *entry = *entry + (weighted * scores[j]).sum(table, None);
                        }
                    }
                }
                return Tape::new(&graph, &[vec![zero; 1 + x.len()], variance].concat(), &[]);
            }
            (Output::Barrier | Output::Shortfall, _) => {
                let mut total = zero;
                for margin in model.margins(&self.held) {
                    // An extended mixture has a likelihood, and so limits, with no rows too.
                    if self.layout.groups.is_empty() && !margin.slack(&scope).varies() {
                        total = total + self.margin_term(margin.slack(&scope), width);
                    }
                    for (table, scope) in tables() {
                        let term = self.margin_term(margin.slack(&scope), width);
                        total = total + if term.varies() { term.sum(table, None) } else { term };
                    }
                }
                total
            }
            (_, Goal::Match) => {
                let total = tables().fold(zero, |value, (table, scope)| {
                    let lack_of_fit = (scope.row_term(&model.root) - scope.field(table, Field::Target))
                        .square()
                        .sum(table, None);
                    value + lack_of_fit * 0.5 + scope.invalidity(model, table)
                });
                total + penalty
            }
            (_, Goal::Likelihood) => {
                -(scope.loglik(model, &self.layout, self.purpose, factor) + constraints) + penalty
            }
        };
        let (gradient, hessian) = differentiator.second_order(value);
        Tape::new(&graph, &[&[value], &gradient[..], &hessian].concat(), &[])
    }
}

/// The predictors by way of which a model is fitted, if it is wide. An extended mixture's likelihood is more than
/// a sum over rows.
pub fn wide_predictors(model: &Model, held: &[bool]) -> Option<Arc<Predictors>> {
    model.wide_predictors(|i| !held[i]).filter(|_| model.extended().is_none())
}

/// A plan bound to a data set.
pub struct Likelihood<'a> {
    model: &'a Model,
    pub(crate) plan: Plan,
    data: &'a Dataset<'a>,
    tables: SmallVec<[Rows<'a>; 1]>,
    /// The data tier's inputs.
    setting: &'a [f64],
    control: &'a Control<'a>,
    /// Plain and rebased, each made when it is first needed.
    machines: [Option<Machine>; 2],
    /// What takes their place for a wide model, once it is known whether the model is that.
    wide: Option<Option<Box<Wide<'a>>>>,
    pub origin: Vec<f64>,
    /// The width of rounded corners, and whether their curvature is the expected one.
    pub smoothing: [f64; 2],
    /// A factor on the objective.
    pub gain: f64,
    pub is_rugged: bool,
    /// Where its evaluations are counted.
    pub work: Option<&'a Work>,
    pub is_stiff: bool,
    unchecked: u32,
}

impl<'a> Likelihood<'a> {
    pub fn new(
        model: &'a Model,
        plan: Plan,
        data: &'a Dataset<'a>,
        setting: &'a [f64],
        control: &'a Control<'a>,
    ) -> Self {
        Self {
            model,
            plan,
            data,
            tables: data.tables(),
            setting,
            control,
            machines: [None, None],
            wide: None,
            origin: Vec::new(),
            smoothing: [0.0; 2],
            gain: 1.0,
            is_rugged: false,
            work: None,
            is_stiff: false,
            unchecked: 0,
        }
    }

    fn make_wide(&self) -> Result<Option<Box<Wide<'a>>>> {
        let Some(tapes) = self.plan.row_tapes(self.model, self.control)? else { return Ok(None) };
        let wide = Wide::new((self.model, &self.plan.held), tapes, (self.data, self.setting), self.control)?;
        Ok((self.plan.free() > MAX_ENTANGLED || !wide.has_poles()).then(|| Box::new(wide)))
    }

    /// Runs the plain tape, and gives the machine that holds its outputs.
    fn run(&mut self, x: &[f64], basis: Option<&Matrix>) -> Result<&Machine> {
        self.plan.rebased = basis.is_some();
        let machine = match &mut self.machines[usize::from(self.plan.rebased)] {
            Some(machine) => machine,
            none => {
                let tape = self.plan.plain_tape(self.model, self.control)?;
                let mut machine = Machine::new(&tape, &self.model.constants);
                machine.set(Tier::Data, 0, self.setting);
                machine.run(Tier::Data, &self.tables, self.control)?;
                none.insert(machine)
            }
        };
        let mut first = 0;
        for inputs in [&self.origin[..], x, &self.smoothing, basis.map_or(&[], |basis| &basis.values)] {
            machine.set(Tier::Step, first, inputs);
            first += inputs.len();
        }
        machine.run(Tier::Step, &self.tables, self.control)?;
        self.work.into_iter().for_each(Work::add_evaluation);
        self.unchecked += 1;
        if self.unchecked.is_multiple_of(8) || x.len() > MANY_PARAMETERS {
            self.control.check()?;
        }
        Ok(machine)
    }

    /// The objective at `values`, for a plan that holds every parameter.
    pub fn at(&mut self, values: &[f64]) -> Result<f64> {
        values.clone_into(&mut self.origin);
        Ok(self.gain * self.run(&[], None)?.output(0)[0])
    }

    /// Writes the plan's output, without the gain.
    pub fn expand(&mut self, x: &[f64], basis: Option<&Matrix>, out: &mut Quadratic) -> Result<()> {
        if self.wide.is_none() {
            self.wide = Some(self.make_wide()?);
        }
        let control = self.control;
        if let Some(Some(wide)) = &mut self.wide {
            wide.set([&self.origin, x, &self.smoothing], control)?;
            wide.evaluate(out, control)?;
            self.work.into_iter().for_each(Work::add_evaluation);
            basis
                .map(|basis| rebase(out, basis, |directions| wide.along(directions, control)))
                .transpose()?;
            return control.check();
        }
        let is_small = x.len() <= MAX_ENTANGLED;
        let machine = self.run(x, basis.filter(|_| is_small))?;
        out.all.iter_mut().zip(machine.outputs()).for_each(|(to, from)| *to = from);
        basis.filter(|_| !is_small).map_or(Ok(()), |basis| rebase(out, basis, |_| Ok(Vec::new())))
    }
}

impl Objective for Likelihood<'_> {
    fn evaluate(&mut self, x: &[f64], basis: Option<&Matrix>, out: &mut Quadratic) -> Result<()> {
        self.expand(x, basis, out)?;
        if self.gain != 1.0 {
            out.all.iter_mut().for_each(|entry| *entry *= self.gain);
        }
        Ok(())
    }

    fn resolution(&self) -> f64 {
        RESOLUTIONS[usize::from(matches!(self.wide, Some(Some(_))) || self.plan.free() <= MAX_ENTANGLED)]
    }

    fn is_rugged(&self) -> bool {
        self.is_rugged
    }

    fn is_stiff(&self) -> bool {
        self.is_stiff
    }
}
