//! The design of a model's predictors on one table.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use crate::data::Table;
use crate::design::{Block, Design, NO_COLUMN};
use crate::error::Result;
use crate::expr::{Graph, Machine, Tape};
use crate::model::{Covariate, Model, Predictors, Scope, Term, compiled};
use crate::parallel::Control;
use crate::random::Seed;

/// The values of some of the covariates that are functions of the columns.
fn compute(
    (model, predictors): (&Model, &Predictors),
    wanted: &[usize],
    table: &Table,
    control: &Control,
) -> Result<Vec<Vec<f64>>> {
    let mut columns: Vec<Vec<f64>> = wanted.iter().map(|_| vec![0.0; table.len]).collect();
    if !wanted.is_empty() {
        let tape = compiled(&[model], ("covariates", wanted), || {
            let graph = Graph::default();
            let all = predictors.computed(&Scope::new(&graph, model));
            Tape::new(&graph, &[], &wanted.iter().map(|&k| all[k]).collect::<Vec<_>>())
        });
        let mut out: Vec<&mut [f64]> = columns.iter_mut().map(Vec::as_mut_slice).collect();
        Machine::new(&tape, &model.constants).fill(&table.rows(), Seed(0), &mut out, control)?;
    }
    Ok(columns)
}

fn code_of(model: &Model, term: &Term) -> f64 {
    term.level.map_or(0.0, |level| model.constants[level.code])
}

/// The terms of each block: a factor's levels, in the order of their codes, or any other term alone.
fn runs_of<'t>(model: &Model, terms: &'t [Term]) -> Vec<Vec<&'t Term>> {
    let mut runs = Vec::new();
    for factor in terms.chunk_by(|a, b| a.level.is_some() && a.factor() == b.factor()) {
        let mut levels: Vec<&Term> = factor.iter().collect();
        levels.sort_by(|a, b| code_of(model, a).total_cmp(&code_of(model, b)));
        runs.extend(levels.chunk_by(|a, b| code_of(model, a) != code_of(model, b)).map(<[_]>::to_vec));
    }
    runs
}

/// The place of each row's key among some codes, which rise; after them all if it is none of those.
fn places(keys: &[f64], codes: &[f64]) -> Vec<u32> {
    let (count, bits) = (codes.len() as u32, |x: f64| (x + 0.0).to_bits());
    let known: FxHashMap<u64, u32> = codes.iter().map(|&code| bits(code)).zip(0..).collect();
    let place = |&key: &f64| match (key - codes[0]) as u32 {
        guess if codes.get(guess as usize) == Some(&key) => guess,
        _ => known.get(&bits(key)).copied().unwrap_or(count),
    };
    keys.iter().map(place).collect()
}

/// Divides a block among the levels that have these `codes`, which may be all that a row can have.
fn divide(block: &mut Block, keys: &[f64], codes: &[f64], is_exhaustive: bool) {
    let places = places(keys, codes);
    let is_stray =
        |(key, &place): (&f64, &u32)| place as usize == codes.len() && (is_exhaustive || !key.is_finite());
    // A row that has no level must not pass for a baseline.
    if keys.iter().zip(&places).any(is_stray) {
        block.values = Some(vec![f64::NAN; keys.len()].into());
    }
    if codes.len() == 1 {
        // An ordinary column is quicker to multiply.
        let value = |row: usize| {
            block.values.as_ref().map_or(1.0, |values| values[row]) * f64::from(places[row] == 0)
        };
        block.values = Some((0..keys.len()).map(value).collect());
    } else {
        block.codes = Some(places.into());
        block.columns.push(NO_COLUMN);
    }
}

/// The design of some of a model's predictors on a table, whose own columns it borrows.
pub struct Designed<'a> {
    pub design: Design<'a>,
    /// How many blocks each predictor has.
    pub blocks: Vec<usize>,
    /// The parameter of each column that has a block, and its sign.
    pub coefficients: Vec<(usize, f64)>,
}

/// It has a column for each term of the `chosen` predictors whose parameter `is_wanted`, and then `spare` ones that
/// have no block.
pub fn design_of<'a>(
    (model, predictors): (&Model, &Predictors),
    (chosen, spare): (&[usize], usize),
    is_wanted: impl Fn(usize) -> bool,
    table: &'a Table,
    control: &Control,
) -> Result<Designed<'a>> {
    let mut runs: Vec<_> = chosen.iter().map(|&k| runs_of(model, &predictors.terms[k])).collect();
    runs.iter_mut().for_each(|own| own.retain(|run| run.iter().any(|term| is_wanted(term.param))));
    let sources =
        runs.iter().flatten().flat_map(|run| [Some(run[0].covariate), run[0].level.map(|own| own.key)]);
    let wanted = sources.filter_map(|own| if let Covariate::Computed(k) = own? { Some(k) } else { None });
    let mut computed = compute((model, predictors), &Vec::from_iter(wanted), table, control)?.into_iter();
    let mut read = |covariate| match covariate {
        Covariate::Ones => None,
        Covariate::Column(c) => Some(Cow::Borrowed(&*table.columns[c])),
        Covariate::Computed(_) => computed.next().map(Cow::Owned),
    };
    let (mut blocks, mut coefficients) = (Vec::new(), Vec::new());
    for run in runs.iter().flatten() {
        let mut block =
            Block { values: read(run[0].covariate), shift: 0.0, codes: None, columns: Vec::new() };
        for term in run {
            block.columns.push(if is_wanted(term.param) { coefficients.len() as u32 } else { NO_COLUMN });
            coefficients.extend(is_wanted(term.param).then_some((term.param, term.sign)));
        }
        if let Some(level) = run[0].level {
            let codes: Vec<f64> = run.iter().map(|term| code_of(model, term)).collect();
            divide(&mut block, &read(level.key).expect("a key is a column"), &codes, level.lookup.is_some());
        }
        blocks.push(block);
    }
    let design =
        Design { rows: table.len, names: vec![String::new(); coefficients.len() + spare].into(), blocks };
    Ok(Designed { design, blocks: runs.iter().map(Vec::len).collect(), coefficients })
}

/// Whether a computed covariate is not finite in some row, as the logarithm of a dose of 0 is not.
pub fn has_poles(design: &Design) -> bool {
    let is_finite = |values: &[f64]| values.iter().fold(true, |all, x| all & x.is_finite());
    design.blocks.iter().any(|block| matches!(&block.values, Some(Cow::Owned(values)) if !is_finite(values)))
}
