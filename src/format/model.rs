//! A model as a file holds it. `to_dict` and pickles show the same record.

use serde::{Deserialize, Serialize};

use crate::data;
use crate::model::{self, Definition, Formula, Measured, ModelSpec, Node};
use crate::real::Real;

#[derive(Serialize, Deserialize)]
pub struct Model {
    law: Law,
    constraints: Vec<(Names, Law)>,
    fixed: Vec<(String, Real)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    range: Option<[Real; 2]>,
    /// The same for each extended mixture after the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    later_ranges: Vec<Option<[Real; 2]>>,
}

/// The parameters that a constraint measures.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Names {
    One(String),
    Several(Vec<String>),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Law {
    Family {
        name: String,
        args: Vec<Argument>,
    },
    Density {
        logpdf: Expression,
        support: [Real; 2],
    },
    Categorical {
        levels: Vec<Level>,
        probs: Vec<Argument>,
    },
    Truncated {
        law: Box<Law>,
        low: Argument,
        high: Argument,
    },
    Selected {
        law: Box<Law>,
        low: Argument,
        high: Argument,
    },
    Mixture {
        components: Vec<Component>,
        extended: bool,
    },
    MultivariateNormal {
        mu: Vec<Argument>,
        sigma: Vec<Argument>,
        corr: Vec<Argument>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        shrink: Option<Shrink>,
        /// The centre, scale, low and high of each column's asinh.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        transforms: Vec<Option<[Real; 4]>>,
    },
    Joint(Vec<(Vec<String>, Law)>),
    Simultaneous(Vec<(String, Law)>),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Shrink {
    Auto,
    By(Real),
}

#[derive(Serialize, Deserialize)]
struct Component {
    name: String,
    law: Law,
    weight: Argument,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "a level: a boolean, a number or text")]
enum Level {
    Flag(bool),
    Whole(i64),
    Number(f64),
    Text(String),
}

/// `None` if it was left out.
type Argument = Option<Expression>;

#[derive(Serialize, Deserialize)]
struct Expression(Vec<Step>);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Step {
    Number(Real),
    Param(Param),
    Column(String),
    X,
    Apply(String, Vec<u32>),
    Lookup { key: Key, entries: Vec<(Level, Step)>, name: Option<String> },
    Pending { param: Param, of: Origin, fixed: Vec<(String, Real)> },
}

#[derive(Serialize, Deserialize)]
struct Param {
    name: String,
    start: Option<Real>,
    lower: Option<Real>,
    upper: Option<Real>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Key {
    Column(String),
    Step(u32),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Origin {
    Column(String),
    Formula(String),
}

fn argument<A, B: From<A>>(argument: Option<A>) -> Option<B> {
    argument.map(B::from)
}

fn arguments<A, B: From<A>>(all: Vec<Option<A>>) -> Vec<Option<B>> {
    all.into_iter().map(argument).collect()
}

impl From<Definition> for Model {
    fn from(Definition { spec, constraints, fixed, ranges }: Definition) -> Self {
        let constraint = |(Measured(mut names), spec): (_, ModelSpec)| {
            (if names.len() == 1 { Names::One(names.remove(0)) } else { Names::Several(names) }, spec.into())
        };
        Self {
            law: spec.into(),
            constraints: constraints.into_iter().map(constraint).collect(),
            fixed,
            range: ranges.first().copied().flatten(),
            later_ranges: ranges.into_iter().skip(1).collect(),
        }
    }
}

impl From<Model> for Definition {
    fn from(Model { law, constraints, fixed, range, later_ranges }: Model) -> Self {
        let ranges = [range].into_iter().filter(|own| own.is_some() || !later_ranges.is_empty());
        let ranges = ranges.chain(later_ranges.iter().copied()).collect();
        let constraint = |(names, law): (_, Law)| match names {
            Names::One(name) => (Measured(vec![name]), law.into()),
            Names::Several(names) => (Measured(names), law.into()),
        };
        Self {
            spec: law.into(),
            constraints: constraints.into_iter().map(constraint).collect(),
            fixed,
            ranges,
        }
    }
}

impl From<ModelSpec> for Law {
    fn from(spec: ModelSpec) -> Self {
        match spec {
            ModelSpec::Family { name, args } => Self::Family { name, args: arguments(args) },
            ModelSpec::Density { logpdf, support } => Self::Density { logpdf: logpdf.into(), support },
            ModelSpec::Categorical { levels, probs } => Self::Categorical {
                levels: levels.into_iter().map(Level::from).collect(),
                probs: arguments(probs),
            },
            ModelSpec::Truncated { spec, low, high } => {
                Self::Truncated { law: Box::new((*spec).into()), low: argument(low), high: argument(high) }
            }
            ModelSpec::Selected { spec, low, high } => {
                Self::Selected { law: Box::new((*spec).into()), low: argument(low), high: argument(high) }
            }
            ModelSpec::Mixture { components, extended } => {
                let component = |model::Component { name, spec, weight }| Component {
                    name,
                    law: spec.into(),
                    weight: argument(weight),
                };
                Self::Mixture { components: components.into_iter().map(component).collect(), extended }
            }
            ModelSpec::MultivariateNormal { mu, sigma, corr, shrink, transforms } => {
                let shrink = shrink.map(|shrink| match shrink {
                    model::Shrink::Auto => Shrink::Auto,
                    model::Shrink::By(share) => Shrink::By(share),
                });
                Self::MultivariateNormal {
                    mu: arguments(mu),
                    sigma: arguments(sigma),
                    corr: arguments(corr),
                    shrink,
                    transforms: transforms.into_iter().map(|own| Some(own?.numbers().map(Real))).collect(),
                }
            }
            ModelSpec::Simultaneous(parts) => {
                Self::Simultaneous(parts.into_iter().map(|(name, spec)| (name, spec.into())).collect())
            }
            ModelSpec::Joint(parts) => {
                Self::Joint(parts.into_iter().map(|(columns, spec)| (columns, spec.into())).collect())
            }
        }
    }
}

impl From<Law> for ModelSpec {
    fn from(law: Law) -> Self {
        match law {
            Law::Family { name, args } => Self::Family { name, args: arguments(args) },
            Law::Density { logpdf, support } => Self::Density { logpdf: logpdf.into(), support },
            Law::Categorical { levels, probs } => Self::Categorical {
                levels: levels.into_iter().map(Level::into).collect(),
                probs: arguments(probs),
            },
            Law::Truncated { law, low, high } => {
                Self::Truncated { spec: Box::new((*law).into()), low: argument(low), high: argument(high) }
            }
            Law::Selected { law, low, high } => {
                Self::Selected { spec: Box::new((*law).into()), low: argument(low), high: argument(high) }
            }
            Law::Mixture { components, extended } => {
                let component = |Component { name, law, weight }| model::Component {
                    name,
                    spec: law.into(),
                    weight: argument(weight),
                };
                Self::Mixture { components: components.into_iter().map(component).collect(), extended }
            }
            Law::MultivariateNormal { mu, sigma, corr, shrink, transforms } => {
                let shrink = shrink.map(|shrink| match shrink {
                    Shrink::Auto => model::Shrink::Auto,
                    Shrink::By(share) => model::Shrink::By(share),
                });
                Self::MultivariateNormal {
                    mu: arguments(mu),
                    sigma: arguments(sigma),
                    corr: arguments(corr),
                    shrink,
                    transforms: transforms.into_iter().map(|own| Some(own?.map(|x| x.0).into())).collect(),
                }
            }
            Law::Simultaneous(parts) => {
                Self::Simultaneous(parts.into_iter().map(|(name, law)| (name, law.into())).collect())
            }
            Law::Joint(parts) => {
                Self::Joint(parts.into_iter().map(|(columns, law)| (columns, law.into())).collect())
            }
        }
    }
}

impl From<data::Level> for Level {
    fn from(level: data::Level) -> Self {
        match level {
            data::Level::Flag(flag) => Self::Flag(flag),
            data::Level::Whole(whole) => Self::Whole(whole),
            data::Level::Number(x) => Self::Number(x.0),
            data::Level::Text(text) => Self::Text(text),
        }
    }
}

impl From<Level> for data::Level {
    fn from(level: Level) -> Self {
        match level {
            Level::Flag(flag) => Self::Flag(flag),
            Level::Whole(whole) => Self::Whole(whole),
            Level::Number(x) => Self::number(x),
            Level::Text(text) => Self::Text(text),
        }
    }
}

impl From<model::Param> for Param {
    fn from(model::Param { name, start, lower, upper }: model::Param) -> Self {
        Self { name, start, lower, upper }
    }
}

impl From<Param> for model::Param {
    fn from(Param { name, start, lower, upper }: Param) -> Self {
        Self { name, start, lower, upper }
    }
}

impl From<Node> for Step {
    fn from(node: Node) -> Self {
        match node {
            Node::Number(x) => Self::Number(x),
            Node::Param(param) => Self::Param((*param).into()),
            Node::Column(name) => Self::Column(name),
            Node::X => Self::X,
            Node::Apply(function, operands) => Self::Apply(function.into(), operands.into_vec()),
            Node::Lookup(lookup) => {
                let model::Lookup { key, entries, name } = *lookup;
                let key = match key {
                    model::Key::Column(column) => Key::Column(column),
                    model::Key::Node(at) => Key::Step(at),
                };
                Self::Lookup {
                    key,
                    entries: entries.into_iter().map(|(a, b)| (a.into(), b.into())).collect(),
                    name,
                }
            }
            Node::Pending(pending) => {
                let model::Pending { param, origin, fixed } = *pending;
                let of = match origin {
                    model::Origin::Column(column) => Origin::Column(column),
                    model::Origin::Formula(text) => Origin::Formula(text),
                };
                Self::Pending { param: param.into(), of, fixed }
            }
        }
    }
}

impl From<Step> for Node {
    fn from(step: Step) -> Self {
        match step {
            Step::Number(x) => Self::Number(x),
            Step::Param(param) => Self::Param(Box::new(param.into())),
            Step::Column(name) => Self::Column(name),
            Step::X => Self::X,
            Step::Apply(function, operands) => Self::Apply(function.into(), operands.into()),
            Step::Lookup { key, entries, name } => {
                let key = match key {
                    Key::Column(column) => model::Key::Column(column),
                    Key::Step(at) => model::Key::Node(at),
                };
                let entries = entries.into_iter().map(|(a, b)| (a.into(), b.into())).collect();
                Self::Lookup(Box::new(model::Lookup { key, entries, name }))
            }
            Step::Pending { param, of, fixed } => {
                let origin = match of {
                    Origin::Column(column) => model::Origin::Column(column),
                    Origin::Formula(text) => model::Origin::Formula(text),
                };
                Self::Pending(Box::new(model::Pending { param: param.into(), origin, fixed }))
            }
        }
    }
}

impl From<Formula> for Expression {
    fn from(formula: Formula) -> Self {
        Self(formula.0.into_iter().map(Step::from).collect())
    }
}

impl From<Expression> for Formula {
    fn from(expression: Expression) -> Self {
        Self(expression.0.into_iter().map(Node::from).collect())
    }
}
