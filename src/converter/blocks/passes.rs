//! Quantising a tensor of which only a part is at hand at a time.

use alloc::vec::Vec;

use super::bytes::{check_scales, scaling_of};
use super::{times, within};
use crate::converter::Converter;
use crate::types::dtype::Format;
use crate::types::error::{Error, ErrorKind};
use crate::types::options::ScaleRule;
use crate::types::piece::{Piece, narrowed};
use crate::types::tile::SEARCHED_BLOCK;
use crate::types::view::{OutputByte, Sink};

/// Quantises a tensor a piece at a time, with the results of [`Converter::quantize_bytes`]. It asks
/// twice for the values of blocks that are larger than a piece: for their scales, and for their codes.
///
/// ```
/// use lanecast::{BlockEncoding, Code, Converter, Dtype, Endian, Format, Passes, Piece, ScaleType};
///
/// // 1, 2, 4 and 8 with one scale, two values at a time.
/// let (values, e5m2) = ([0x3C, 0x40, 0x44, 0x48], Format::new(Dtype::F8E5M2, Endian::Little));
/// let tensor = Piece::new(BlockEncoding::new(Code::F4x2, ScaleType::E8M0, [u64::MAX; 2]), &[2, 2])?;
/// let (mut codes, mut scales) = ([0u8; 2], [0u8]);
/// let at = |range: std::ops::Range<u64>| range.start as usize..range.end as usize;
///
/// let mut passes = Passes::new(Converter::new(), &tensor, e5m2, 2)?;
/// while let Some(piece) = passes.piece() {
///     passes.run(&values[at(piece.values())], &mut codes[at(piece.codes())], &mut scales[at(piece.scales())])?;
/// }
/// assert_eq!((codes, scales), ([0x21, 0x64], [128]));
/// # Ok::<(), lanecast::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Passes {
    converter: Converter,
    from: Format,
    most: u64,
    tensor: Piece,
    /// The run of whole blocks that `piece` lies in.
    blocks: Piece,
    piece: Piece,
    /// Both are empty unless those blocks take two passes, and the scales until the second.
    maxima: Vec<f32>,
    scales: Vec<u8>,
}

impl Passes {
    /// For a `tensor` of values in the format `from`, in pieces of at most `most` values. A piece has a
    /// byte of codes at least, and up to 256 values in any case if scales are searched for.
    ///
    /// # Errors
    /// If `quantize_bytes` would refuse the tensor, or there is no memory for the scales of a row of blocks.
    pub fn new(
        converter: Converter,
        tensor: &Piece,
        from: Format,
        most: u64,
    ) -> Result<Self, Error> {
        scaling_of(tensor, from)?;
        let most = if tensor.encoding.rule == ScaleRule::Search {
            most.max(SEARCHED_BLOCK as u64)
        } else {
            most
        };
        let start = tensor.values().start;
        let (nothing, maxima, scales) = (tensor.with_values(start..start), Vec::new(), Vec::new());
        let mut passes = Self {
            converter,
            from,
            most,
            tensor: *tensor,
            blocks: nothing,
            piece: nothing,
            maxima,
            scales,
        };
        passes.advance().map(|()| passes)
    }

    /// The piece whose values it wants next, or `None` at the end.
    pub fn piece(&self) -> Option<Piece> {
        Some(self.piece).filter(|piece| !piece.values().is_empty())
    }

    /// Whether that piece gets its codes and its scales this time.
    pub fn writes(&self) -> bool {
        self.maxima.is_empty() || !self.scales.is_empty()
    }

    /// Takes the `values` of that piece, and goes on to the next. Unless it [`writes`](Self::writes),
    /// `codes` and `scales` are left alone and may be empty.
    ///
    /// # Errors
    /// If a slice is not the size that the piece needs, or as for [`new`](Self::new).
    pub fn run(
        &mut self,
        values: &[u8],
        codes: &mut [impl OutputByte],
        scales: &mut [impl OutputByte],
    ) -> Result<(), Error> {
        let Self { converter, from, ref piece, .. } = *self;
        if self.maxima.is_empty() {
            converter.quantize_bytes(piece, values, from, codes, scales)?;
            return self.advance();
        }
        let (own, size) =
            (within(piece.scales(), self.blocks.scales()), piece.encoding.scale.size());
        if self.scales.is_empty() {
            converter.raise_block_maxima(piece, values, from, &mut self.maxima[own])?;
        } else {
            check_scales(own.len(), scales.len(), size)?;
            let chosen = &self.scales[times(&own, size)];
            converter.quantize_bytes_with_scales(piece, values, from, chosen, codes)?;
            Sink::copy(chosen, Sink::of_output(scales));
        }
        self.advance()
    }

    fn advance(&mut self) -> Result<(), Error> {
        let (mut next, encoding) = (self.piece.values().end, &self.tensor.encoding);
        if next == self.blocks.values().end && !self.writes() {
            let mut scales = zeros(self.maxima.len() * encoding.scale.size())?;
            self.converter.choose_scales(encoding, &self.maxima, self.from.dtype(), &mut scales)?;
            (self.scales, next) = (scales, self.blocks.values().start);
        } else if next == self.blocks.values().end {
            let rest = self.tensor.with_values(next..self.tensor.values().end);
            let blocks = rest.cut_between_blocks(self.most).next().unwrap_or(rest);
            let is_too_large = blocks.values().end - next > self.most;
            self.maxima = zeros(if is_too_large {
                narrowed(blocks.scales().end - blocks.scales().start)
            } else {
                0
            })?;
            (self.blocks, self.scales) = (blocks, Vec::new());
        }
        let rest = self.blocks.with_values(next..self.blocks.values().end);
        self.piece = rest.cut(self.most).next().filter(|_| !self.maxima.is_empty()).unwrap_or(rest);
        Ok(())
    }
}

pub(super) fn zeros<T: Clone + Default>(len: usize) -> Result<Vec<T>, Error> {
    let mut zeros = Vec::new();
    zeros.try_reserve_exact(len).or(Err(Error::new(ErrorKind::OutOfMemory)))?;
    zeros.resize(len, T::default());
    Ok(zeros)
}
