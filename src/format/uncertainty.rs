//! The covariance of a fit's estimates, as a file holds it: one matrix, or independent blocks.

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::fit::{Blocks, OfMoments, Uncertainty};
use crate::math::linalg::Matrix;
use crate::real::Real;
use crate::refuse;

pub(super) type Rows = Vec<Vec<Real>>;

/// Its `parameters` are places in the fit's list of them.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Block {
    Dense {
        parameters: Vec<usize>,
        covariance: Rows,
        root: Option<Rows>,
    },
    /// Of a multivariate normal: its means, if they were fitted, its sigmas and its correlations.
    Moments {
        parameters: Vec<usize>,
        columns: usize,
        rows: f64,
        shrinkage: f64,
    },
}

fn rows(matrix: &Matrix) -> Rows {
    (0..matrix.size).map(|i| matrix[i].iter().copied().map(Real).collect()).collect()
}

fn blocks(parameters: Vec<usize>, own: &Uncertainty) -> Vec<Block> {
    match own {
        Uncertainty::Dense { covariance, root } => {
            vec![Block::Dense { parameters, covariance: rows(covariance), root: root.as_ref().map(rows) }]
        }
        &Uncertainty::Moments(OfMoments { columns, rows, shrinkage, .. }) => {
            vec![Block::Moments { parameters, columns, rows, shrinkage }]
        }
        Uncertainty::Blocks(all) => {
            let outer = |inner: &[usize]| inner.iter().map(|&k| parameters[k]).collect();
            all.all().iter().flat_map(|(inner, own)| blocks(outer(inner), own)).collect()
        }
    }
}

/// The covariance and its root, or else the blocks.
pub(super) fn write(own: &Uncertainty) -> (Rows, Option<Rows>, Vec<Block>) {
    match own {
        Uncertainty::Dense { covariance, root } => (rows(covariance), root.as_ref().map(rows), Vec::new()),
        _ => (Rows::new(), None, blocks((0..own.count()).collect(), own)),
    }
}

/// With its rows in this `order`.
fn dense(covariance: &Rows, root: &Option<Rows>, order: &[usize]) -> Result<Uncertainty> {
    let count = order.len();
    if !root
        .iter()
        .chain([covariance])
        .all(|rows| rows.len() == count && rows.iter().all(|row| row.len() == count))
    {
        refuse!(Argument, "its covariance and any root must have {count} rows and columns");
    }
    Ok(Uncertainty::Dense {
        covariance: Matrix::from_fn(count, |i, j| covariance[order[i]][order[j]].0),
        root: root.as_ref().map(|root| Matrix::from_fn(count, |i, j| root[order[i]][j].0)),
    })
}

/// `order` has the place in the file of each of the model's parameters, and `values` their estimates.
pub(super) fn read(
    (covariance, root, blocks): (&Rows, &Option<Rows>, &[Block]),
    order: &[usize],
    values: &[f64],
) -> Result<Uncertainty> {
    if blocks.is_empty() {
        return dense(covariance, root, order);
    }
    let (count, mut indices, mut groups) = (order.len(), vec![0; order.len()], Vec::new());
    order.iter().enumerate().for_each(|(i, &place)| indices[place] = i);
    for block in blocks {
        let (Block::Dense { parameters, .. } | Block::Moments { parameters, .. }) = block;
        let Some(own) =
            parameters.iter().map(|&place| indices.get(place).copied()).collect::<Option<Vec<_>>>()
        else {
            refuse!(Argument, "a block of its covariance has a parameter beyond its {count}");
        };
        let uncertainty = match block {
            Block::Dense { covariance, root, .. } => dense(covariance, root, &Vec::from_iter(0..own.len()))?,
            &Block::Moments { columns, rows, shrinkage, .. } => Uncertainty::Moments(OfMoments {
                columns,
                values: own.iter().map(|&i| values[i]).collect(),
                rows,
                shrinkage,
            }),
        };
        groups.push((own, uncertainty));
    }
    match Blocks::new(count, groups).filter(|_| covariance.is_empty() && root.is_none()) {
        Some(blocks) => Ok(Uncertainty::Blocks(blocks)),
        None => refuse!(
            Argument,
            "the blocks of its covariance must stand alone, lie apart, and each match its parameters"
        ),
    }
}
