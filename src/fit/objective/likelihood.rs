//! A model's negative log-likelihood and its derivatives, as a tape.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::data::Field;
use crate::error::Result;
use crate::expr::{Differentiator, Expr, Graph, Machine, Rows, Tape, Tier};
use crate::family::Smoothing;
use crate::fit::Coordinates;
use crate::fit::nonsmooth::{barrier_term, shortfall_term};
use crate::math::linalg::Matrix;
use crate::model::{Dataset, Layout, Model, Purpose, Scope, compiled, try_compiled};
use crate::optimize::{Objective, Quadratic};
use crate::parallel::Control;

/// Past this many, a tape takes tenths of a second to compile and a step takes milliseconds.
const MANY_PARAMETERS: usize = 40;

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
    /// The lower triangle of the variance of the gradient: a sandwich's filling.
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

    pub fn tape(&self, model: &Model) -> Arc<Tape> {
        compiled(&[model], ("fit", self), || self.compile(model))
    }

    /// The same, but the call can be stopped while the Hessian of many parameters is written out.
    pub fn tape_unless_stopped(&self, model: &Model, control: &Control) -> Result<Arc<Tape>> {
        if self.held.iter().filter(|&&held| !held).count() <= MANY_PARAMETERS {
            return Ok(self.tape(model));
        }
        try_compiled(&[model], ("fit", self), || {
            let (plan, model) = (self.clone(), model.clone());
            control.wait_for(move || plan.compile(&model))
        })
    }

    fn compile(&self, model: &Model) -> Tape {
        let (graph, coordinates) = (Graph::default(), Coordinates::new(model, &self.held));
        let (m, constants) = (coordinates.len(), graph.inputs(Tier::Constant, model.constants.len()));
        let factor = graph.inputs(Tier::Data, 1)[0] + 1.0;
        let mut scope = Scope::with(&graph, model, constants, graph.inputs(Tier::Step, self.held.len()));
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
        let (penalty, constraints) = (coordinates.bind(&mut scope, &x), scope.constraints(model));
        let tables =
            || self.layout.groups.iter().enumerate().map(|(table, kinds)| (table, scope.on(table, kinds)));
        let (mut value, mut size) = (graph.number(0.0), graph.number(1.0));
        for (table, scope) in tables() {
            size = size + graph.number(1.0).sum(table, scope.weights(&self.layout, table).map(Expr::abs));
            if self.goal == Goal::Match {
                let lack_of_fit = (scope.row_term(&model.root) - scope.field(table, Field::Target))
                    .square()
                    .sum(table, None);
                value = value + lack_of_fit * 0.5 + scope.invalidity(model, table);
            }
        }
        if self.goal == Goal::Likelihood {
            value = -(scope.loglik(model, &self.layout, self.purpose, factor) + constraints);
        }
        let over_margins = |is_barrier: bool| {
            let mut total = graph.number(0.0);
            for margin in model.margins(&self.held) {
                let term = |slack| {
                    if is_barrier { barrier_term(slack) } else { shortfall_term(slack, smoothing[0]) }
                };
                // An extended mixture has a likelihood, and so limits, with no rows too.
                if self.layout.groups.is_empty() && !margin.slack(&scope).varies() {
                    total = total + term(margin.slack(&scope));
                }
                for (table, scope) in tables() {
                    let term = term(margin.slack(&scope));
                    total = total + if term.varies() { term.sum(table, None) } else { term };
                }
            }
            total
        };
        let mut differentiator = Differentiator::new(&graph, &variables);
        if self.output != Output::Scores {
            let value = match self.output {
                Output::Barrier | Output::Shortfall => over_margins(self.output == Output::Barrier),
                _ if coordinates.is_coupled() => value + penalty * size * factor,
                _ => value,
            };
            let (gradient, hessian) = differentiator.second_order(value);
            return Tape::new(&graph, &[&[value], &gradient[..], &hessian].concat(), &[]);
        }
        // An outside measurement varies as much as it informs.
        let mut variance = differentiator.second_order(-constraints).1;
        for (table, scope) in tables() {
            let scores = differentiator.gradient(scope.row_term(&model.root));
            let products = (0..m).flat_map(|i| (0..=i).map(move |j| (i, j)));
            for (entry, (i, j)) in variance.iter_mut().zip(products) {
                let weighted = if self.layout.weighted {
                    scores[i] * scope.field(table, Field::Variance)
                } else {
                    scores[i]
                };
                *entry = *entry + (weighted * scores[j]).sum(table, None);
            }
        }
        Tape::new(&graph, &variance, &[])
    }
}

/// A plan bound to a data set.
pub struct Likelihood<'a> {
    model: &'a Model,
    pub(crate) plan: Plan,
    tables: SmallVec<[Rows<'a>; 1]>,
    /// The data tier's inputs.
    setting: &'a [f64],
    control: &'a Control<'a>,
    /// Plain and rebased, each made when it is first needed.
    machines: [Option<Machine>; 2],
    pub origin: Vec<f64>,
    /// The width of rounded corners, and whether their curvature is the expected one.
    pub smoothing: [f64; 2],
    /// A factor on the objective.
    pub gain: f64,
    pub is_rugged: bool,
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
            tables: data.tables(),
            setting,
            control,
            machines: [None, None],
            origin: Vec::new(),
            smoothing: [0.0; 2],
            gain: 1.0,
            is_rugged: false,
            unchecked: 0,
        }
    }

    /// Runs the tape, and gives the machine that holds its outputs.
    pub fn run(&mut self, x: &[f64], basis: Option<&Matrix>) -> Result<&Machine> {
        self.plan.rebased = basis.is_some();
        let machine = match &mut self.machines[usize::from(self.plan.rebased)] {
            Some(machine) => machine,
            none => {
                let tape = self.plan.tape_unless_stopped(self.model, self.control)?;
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
}

impl Objective for Likelihood<'_> {
    fn evaluate(&mut self, x: &[f64], basis: Option<&Matrix>, out: &mut Quadratic) -> Result<()> {
        let gain = self.gain;
        out.all.iter_mut().zip(self.run(x, basis)?.outputs()).for_each(|(to, from)| *to = gain * from);
        Ok(())
    }

    fn is_rugged(&self) -> bool {
        self.is_rugged
    }
}
