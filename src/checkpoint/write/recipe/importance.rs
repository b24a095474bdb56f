//! How much the error in each column of a weight matters: as `llama-imatrix` has measured it, or as the weights
//! before it suggest.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::sync::OnceLock;

use anyhow::{Context, Result, bail, ensure};

use crate::checkpoint::container::gguf::Metadata;
use crate::checkpoint::families::gguf::{Duty, INPUTS, WeightName};
use crate::checkpoint::memory::resize;
use crate::checkpoint::model::Model;
use crate::checkpoint::ranges::{PIECE, cut, len};
use crate::checkpoint::reader::Reader;
use crate::checkpoint::tensor::Tensor;
use crate::checkpoint::values::norms::weighted_squares;

/// An imatrix has each column's sum of squared activations under a weight's name and this.
const SUMS: &str = ".in_sum2";
/// The share of the mean that each estimate gains, so that no column counts for nothing.
const FLOOR: f64 = 0.1;

pub(crate) enum Importance<'a> {
    Alike,
    /// The imatrix, and its tensor with a row for each of the weight's matrices.
    Measured(&'a Model, &'a Tensor),
    Estimated(Estimate<'a>),
}

pub(crate) struct Estimate<'a> {
    /// The weight of the norm, and its bias if it has one.
    norm: (&'a Tensor, Option<&'a Tensor>),
    /// The matrices between the norm and the weight. Without any, the weight takes the norm's output.
    makers: Vec<&'a Tensor>,
    /// The weight's columns, and how many of them lie together as one head of attention.
    columns: [usize; 2],
    made: OnceLock<Vec<f32>>,
}

pub(crate) struct Importances<'a> {
    tensors: HashMap<&'a str, &'a Tensor>,
    heads: u64,
    pub(super) imatrix: Option<&'a Model>,
    /// The imatrix's sums, under their weights' names.
    pub(super) measured: HashMap<&'a str, &'a Tensor>,
}

/// The number of matrices, and their columns.
fn inputs_of(weight: &Tensor) -> [u64; 2] {
    match weight.as_stored().extents() {
        [outer @ .., _, columns] => {
            [outer.iter().fold(1, |count, &extent| extent.saturating_mul(count)), *columns]
        }
        _ => [0; 2],
    }
}

impl<'a> Importances<'a> {
    /// Refuses an imatrix that does not fit the model.
    pub(crate) fn new(
        model: &'a Model,
        metadata: &Metadata,
        imatrix: Option<&'a Model>,
    ) -> Result<Self> {
        let sums = imatrix.iter().flat_map(|imatrix| &imatrix.tensors);
        let all = Self {
            tensors: model.tensors.iter().map(|tensor| (tensor.name(), tensor)).collect(),
            heads: metadata.size("attention.head_count").unwrap_or(0),
            imatrix,
            measured: sums
                .filter_map(|sums| Some((sums.name().strip_suffix(SUMS)?, sums)))
                .collect(),
        };
        if let Some(imatrix) = imatrix {
            let unmeasured = metadata.size("nextn_predict_layers").unwrap_or(0);
            all.check_fit(imatrix, unmeasured).with_context(|| imatrix.files[0].context())?;
        }
        Ok(all)
    }

    /// A run of the model does not use its last `unmeasured` layers.
    fn check_fit(&self, imatrix: &Model, unmeasured: u64) -> Result<()> {
        const MISFIT: &str = "it was measured on another model";
        ensure!(!self.measured.is_empty(), "it is no imatrix: none of its tensors ends in {SUMS}");
        let mut layers = BTreeSet::from_iter(
            self.tensors.values().filter_map(|tensor| WeightName::of(tensor)?.layer),
        );
        for sums in &imatrix.tensors {
            let Some(name) = sums.name().strip_suffix(SUMS) else { continue };
            let Some(weight) = self.tensors.get(name) else {
                bail!("{MISFIT}: this one has no weight for {}", sums.quoted())
            };
            let [matrices, columns] = inputs_of(weight);
            ensure!(
                sums.extents().last() == Some(&columns)
                    && sums.count() == matrices.checked_mul(columns),
                "{MISFIT}: {} has the shape {:?}, but its weight has {:?}",
                sums.quoted(),
                sums.extents(),
                weight.extents()
            );
            WeightName::of(weight).and_then(|name| name.layer).map(|layer| layers.remove(&layer));
        }
        match layers.first().filter(|_| layers.len() as u64 > unmeasured) {
            Some(layer) => bail!("{MISFIT}: it has nothing for layer {layer}"),
            None => Ok(()),
        }
    }

    pub(super) fn of(&self, weight: &Tensor, name: WeightName<'_>) -> Importance<'a> {
        match self.imatrix.zip(self.measured.get(weight.name())) {
            Some((imatrix, sums)) => Importance::Measured(imatrix, sums),
            None => self.estimate(weight, name).map_or(Importance::Alike, Importance::Estimated),
        }
    }

    /// Returns `None` unless the layer has the usual tensors in the usual shapes.
    fn estimate(&self, weight: &Tensor, name: WeightName<'_>) -> Option<Estimate<'a>> {
        let kind = if (name.duty, name.kind) == (Duty::Output, "token_embd") {
            "output"
        } else {
            name.kind
        };
        let &(_, norm, wanted) = INPUTS.iter().find(|(kinds, ..)| kinds.contains(&kind))?;
        let find = |kind: &str, leaf: &str| {
            let tensor = self.tensors.get(&*format!("{}{kind}.{leaf}", name.start)).copied();
            tensor.filter(|tensor| tensor.storage.dtype().is_some())
        };
        let (scales, [_, columns]) = (find(norm, "weight")?, inputs_of(weight));
        let &[width @ 1..=PIECE] = scales.extents() else { return None };
        let makers = Vec::from_iter(wanted.iter().filter_map(|kind| find(kind, "weight")));
        let is_attention = name.duty == Duty::AttentionOutput;
        let head = if is_attention { columns.checked_div(self.heads)? } else { columns };
        let fits = |maker: &&Tensor| match *maker.extents() {
            [rows @ (1..), own] if is_attention => {
                own == width && rows.is_multiple_of(head) && columns.is_multiple_of(rows)
            }
            // A gate may lie in one tensor with what it gates.
            [rows @ (1..), own] => {
                own == width && (rows == columns || rows == columns.saturating_mul(2))
            }
            _ => false,
        };
        let is_usual = if wanted.is_empty() {
            columns == width
        } else {
            !makers.is_empty() && makers.iter().all(fits)
        };
        let bias = find(norm, "bias").filter(|bias| bias.extents() == [width]);
        let columns = [columns.try_into().ok()?, head.try_into().ok()?];
        is_usual.then(|| Estimate { norm: (scales, bias), makers, columns, made: OnceLock::new() })
    }
}

impl Importance<'_> {
    /// Whether it takes a pass over other weights, and is then kept.
    pub(crate) fn is_costly(&self) -> bool {
        matches!(self, Self::Estimated(estimate) if !estimate.makers.is_empty())
    }

    /// Those of the columns in the matrix with this index, or none if they all count alike.
    pub(crate) fn read(&self, matrix: u64, reader: &mut Reader<'_>) -> Result<Cow<'_, [f32]>> {
        match self {
            Self::Alike => Ok(Cow::default()),
            Self::Measured(imatrix, sums) => {
                let (mut reader, columns) =
                    (Reader::new(imatrix), sums.extents().last().map_or(0, |&columns| columns));
                let row = read_vector(&mut reader, sums, matrix * columns, columns)?;
                let is_usable = row.iter().all(|sum| (0.0..f32::INFINITY).contains(sum));
                ensure!(
                    is_usable,
                    "{}: it holds a sum that is negative or not finite",
                    imatrix.describe(sums)
                );
                reader.close().map(|()| row.into())
            }
            Self::Estimated(estimate) => match estimate.made.get() {
                Some(made) => Ok(made.into()),
                None if self.is_costly() => {
                    estimate.make(reader).map(|made| estimate.made.get_or_init(|| made).into())
                }
                None => estimate.make(reader).map(Cow::from),
            },
        }
    }
}

fn read_vector(
    reader: &mut Reader<'_>,
    tensor: &Tensor,
    first: u64,
    count: u64,
) -> Result<Vec<f32>> {
    let mut values = Vec::new();
    resize(&mut values, count.try_into()?)?;
    reader.read_singles(tensor, first, &mut values).map(|()| values)
}

impl Estimate<'_> {
    fn make(&self, reader: &mut Reader<'_>) -> Result<Vec<f32>> {
        let (width, [columns, head]) = (self.norm.0.extents()[0], self.columns);
        let mut inputs = vec![0.0; width as usize];
        for part in [self.norm.0].into_iter().chain(self.norm.1) {
            inputs
                .iter_mut()
                .zip(read_vector(reader, part, 0, width)?)
                .for_each(|(sum, value)| *sum += value * value);
        }
        let mut made = match self.makers[..] {
            [] => Vec::from_iter(inputs.iter().copied().map(f64::from)),
            _ => vec![1.0; columns],
        };
        let mut values = Vec::new();
        for maker in &self.makers {
            let mut rows = Vec::new();
            for piece in cut(0..maker.count().unwrap_or(0), PIECE / width * width) {
                resize(&mut values, len(&piece))?;
                reader.read_singles(maker, piece.start, &mut values)?;
                rows.extend(values.chunks(inputs.len()).map(|row| weighted_squares(row, &inputs)));
            }
            // Heads that share their values lie side by side.
            for rows in rows.chunks(columns) {
                let repeated = rows
                    .chunks(head)
                    .flat_map(|own| std::iter::repeat_n(own, columns / rows.len()))
                    .flatten();
                made.iter_mut()
                    .zip(repeated)
                    .for_each(|(product, &row)| *product *= f64::from(row));
            }
        }
        let mean = made.iter().sum::<f64>() / columns as f64;
        let made = made.into_iter().map(|value| (value / mean + FLOOR) as f32);
        // A weight that is not finite gets an error of its own.
        Ok(if mean.is_normal() { made.collect() } else { Vec::new() })
    }
}
