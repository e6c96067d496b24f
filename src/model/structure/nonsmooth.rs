//! The parameters in which a family's own likelihood is not smooth.

use crate::model::{Leaf, Model};

impl Leaf {
    /// The parameters that move an end at which its density jumps.
    pub fn edge_params(&self) -> impl Iterator<Item = usize> {
        self.family.jumps().into_iter().flatten().flat_map(|k| self.args[k].params())
    }
}

impl Model {
    /// Those of all its leaves.
    pub fn edge_params(&self) -> Vec<usize> {
        self.root.leaves().into_iter().flat_map(Leaf::edge_params).collect()
    }

    /// The parameters that move the corner of a family.
    pub fn corner_params(&self) -> Vec<usize> {
        let corners =
            self.root.leaves().into_iter().filter_map(|leaf| Some(&leaf.args[leaf.family.corner()?]));
        let measured = self.constraints.iter().flat_map(|own| own.corner_params());
        corners.flat_map(|arg| arg.params()).chain(measured).collect()
    }

    /// The parameters of either kind that are not `held`.
    pub fn nonsmooth_params(&self, held: &[bool]) -> Vec<usize> {
        self.corner_params().into_iter().chain(self.edge_params()).filter(|&i| !held[i]).collect()
    }

    /// Whether there are any.
    pub fn is_irregular(&self, held: &[bool]) -> bool {
        !self.nonsmooth_params(held).is_empty()
    }
}
