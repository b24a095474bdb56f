//! The calls on bytes, with an encoding that is known only at run time.

use core::ops::Range;

use super::read::Decoder;
use super::{Engine, SINGLES};
use crate::converter::Converter;
use crate::reference::blocks::INFINITY;
use crate::reference::scales::{Scaling, within_range};
use crate::types::block_encoding::{BlockEncoding, Meaning, Numbers, Quantized};
use crate::types::dtype::{Dtype, Format};
use crate::types::error::{Error, ErrorKind};
use crate::types::layout::Small;
use crate::types::options::ScaleRule;
use crate::types::piece::{Piece, narrowed};
use crate::types::report::Report;
use crate::types::tile::{BLOCKS, SEARCHED_BLOCK};
use crate::types::view::{self, OutputByte, Sink};

/// # Quantised blocks whose types are known at run time
impl Converter {
    /// As [`dequantize`](Self::dequantize), for a piece of a tensor in any encoding. The bytes may have
    /// any alignment. Calling this links the kernels of all pairs.
    ///
    /// ```
    /// use lanecast::{BlockEncoding, Code, Converter, Dtype, Endian, Format, Piece, Quantized, ScaleType};
    ///
    /// let f16 = Format::new(Dtype::F16, Endian::Big);
    /// let int4 = Piece::new(BlockEncoding::new(Code::U4x2, ScaleType::Float(f16), [1, 128]), &[1, 2])?;
    /// // The codes 4 and 1, less the zero point 3, times 0.5.
    /// let (stored, mut values) = (Quantized::new(&[0x14], &[0x38, 0]).with_zeros(&[3]), [0u8; 4]);
    /// Converter::new().dequantize_bytes(&int4, stored, &mut values, f16)?;
    /// assert_eq!(values, [0x38, 0, 0xBC, 0]);
    /// # Ok::<(), lanecast::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a slice is not the size that the piece needs, or codes that are no integers have zero points.
    pub fn dequantize_bytes(
        self,
        piece: &Piece,
        stored: Quantized<'_>,
        dst: &mut [impl OutputByte],
        to: Format,
    ) -> Result<(), Error> {
        self.read(piece, stored, Sink::of_output(dst), to, false).map(drop)
    }

    /// As [`dequantize_bytes`](Self::dequantize_bytes), and counts losses as
    /// [`dequantize_with_report`](Self::dequantize_with_report) does.
    ///
    /// # Errors
    /// The same.
    pub fn dequantize_bytes_with_report(
        self,
        piece: &Piece,
        stored: Quantized<'_>,
        dst: &mut [impl OutputByte],
        to: Format,
    ) -> Result<Report, Error> {
        self.read(piece, stored, Sink::of_output(dst), to, true)
    }

    /// As [`quantize`](Self::quantize), for a piece that splits no block.
    ///
    /// ```
    /// use lanecast::{BlockEncoding, Code, Converter, Dtype, Endian, Format, Piece, ScaleType};
    ///
    /// let bf16 = Format::new(Dtype::Bf16, Endian::Big);
    /// let int8 = Piece::new(BlockEncoding::new(Code::I8, ScaleType::Float(bf16), [1, u64::MAX]), &[1, 2])?;
    /// let (mut codes, mut scale) = ([0u8; 2], [0u8; 2]);
    /// // 254 and 6.
    /// Converter::new().quantize_bytes(&int8, &[0x43, 0x7E, 0x40, 0xC0], bf16, &mut codes, &mut scale)?;
    /// assert_eq!((codes, scale), ([127, 3], [0x40, 0]));
    /// # Ok::<(), lanecast::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a slice is not the size that the piece needs, or the piece splits a block. Also if the code is
    /// a table, the global scale is not positive and finite, or the search does not take the encoding.
    pub fn quantize_bytes(
        self,
        piece: &Piece,
        src: &[u8],
        from: Format,
        codes: &mut [impl OutputByte],
        scales: &mut [impl OutputByte],
    ) -> Result<(), Error> {
        self.write(piece, src, from, [Sink::of_output(codes), Sink::of_output(scales)])
    }

    /// The first of three steps that quantise blocks which are too large for one piece. It raises each
    /// of `maxima`, one for each of the piece's scales, to its block's largest magnitude in `src`.
    /// They start as zeros, and a NaN counts as the largest of all. With the feature `alloc`, `Passes`
    /// takes these steps for you.
    ///
    /// ```
    /// use lanecast::{BlockEncoding, Code, Converter, Dtype, Endian, Format, Piece, ScaleType};
    ///
    /// let (e5m2, converter) = (Format::new(Dtype::F8E5M2, Endian::Little), Converter::new());
    /// let encoding = BlockEncoding::new(Code::F4x2, ScaleType::E8M0, [u64::MAX; 2]);
    /// // 1, 2, 4 and 8, with one scale.
    /// let (tensor, rows) = (Piece::new(encoding, &[2, 2])?, [[0x3C, 0x40], [0x44, 0x48]]);
    /// let (mut largest, mut scale, mut codes) = ([0.0], [0u8], [[0u8]; 2]);
    /// for (piece, row) in tensor.cut(2).zip(&rows) {
    ///     converter.raise_block_maxima(&piece, row, e5m2, &mut largest)?;
    /// }
    /// converter.choose_scales(&encoding, &largest, Dtype::F8E5M2, &mut scale)?;
    /// for ((piece, row), codes) in tensor.cut(2).zip(&rows).zip(&mut codes) {
    ///     converter.quantize_bytes_with_scales(&piece, row, e5m2, &scale, codes)?;
    /// }
    /// assert_eq!((largest, scale, codes), ([8.0], [128], [[0x21], [0x64]]));
    /// # Ok::<(), lanecast::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a slice is not the size that the piece needs.
    pub fn raise_block_maxima(
        self,
        piece: &Piece,
        src: &[u8],
        from: Format,
        maxima: &mut [f32],
    ) -> Result<(), Error> {
        check_values(piece, src.len(), from)?;
        check_scales(len(piece.scales()), maxima.len(), 1)?;
        maxima.iter_mut().for_each(|largest| *largest = largest.abs());
        let (engine, maxima) =
            (Engine::new(self, &piece.encoding, from), view::slice_as_mut(maxima));
        #[cfg(feature = "rayon")]
        if engine.raise_maxima_in_shares(piece, src, maxima).is_some() {
            return Ok(());
        }
        engine.raise_maxima(piece, src, maxima);
        Ok(())
    }

    /// The second step: writes the scale for each of `maxima`, which are those of values of the type
    /// `source`. A finite one beyond that type counts as its largest value.
    /// [`raise_block_maxima`](Self::raise_block_maxima) has an example.
    ///
    /// # Errors
    /// If `scales` is not the size of as many scales, or as for [`quantize_bytes`](Self::quantize_bytes).
    /// The search needs the values, so it is an error here.
    pub fn choose_scales(
        self,
        encoding: &BlockEncoding,
        maxima: &[f32],
        source: Dtype,
        scales: &mut [impl OutputByte],
    ) -> Result<(), Error> {
        self.choose(encoding, view::slice_as(maxima), source, Sink::of_output(scales))
    }

    /// The third step, and [`quantize_with_scales`](Self::quantize_with_scales) for a piece of a tensor in
    /// any encoding. [`raise_block_maxima`](Self::raise_block_maxima) has an example.
    ///
    /// # Errors
    /// If a slice is not the size that the piece needs, or the code is a table.
    pub fn quantize_bytes_with_scales(
        self,
        piece: &Piece,
        src: &[u8],
        from: Format,
        scales: &[u8],
        codes: &mut [impl OutputByte],
    ) -> Result<(), Error> {
        self.write_codes(piece, (src, scales), from, Sink::of_output(codes))
    }

    /// Writes each of the stored `scales` as the `f32` that multiplies its block's codes, with the
    /// global scale applied.
    ///
    /// ```
    /// use lanecast::{BlockEncoding, Code, Converter, GlobalScale, ScaleType};
    ///
    /// let encoding = BlockEncoding::new(Code::F4x2, ScaleType::E8M0, [1, 32]);
    /// let mut scales = [0.0; 2];
    /// Converter::new().widen_scales(&encoding.with_global_scale(GlobalScale::Divide(8.0)), &[127, 131], &mut scales)?;
    /// assert_eq!(scales, [0.125, 2.0]);
    /// # Ok::<(), lanecast::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `scales` does not hold exactly one scale for each element of `dst`.
    pub fn widen_scales(
        self,
        encoding: &BlockEncoding,
        scales: &[u8],
        dst: &mut [f32],
    ) -> Result<(), Error> {
        check_scales(dst.len(), scales.len(), encoding.scale.size())?;
        if Engine::new(self, encoding, SINGLES).widen(scales, view::slice_as_mut(dst)).greatest
            > INFINITY
        {
            // CPUs differ in the NaNs that their arithmetic gives.
            dst.iter_mut().filter(|scale| scale.is_nan()).for_each(|scale| *scale = f32::NAN);
        }
        Ok(())
    }

    // The rest is not generic, so it is compiled once, in this crate.

    fn read(
        self,
        piece: &Piece,
        stored: Quantized<'_>,
        dst: &mut [Sink],
        to: Format,
        counts: bool,
    ) -> Result<Report, Error> {
        check_sizes(piece, to, [dst.len(), stored.codes.len(), stored.scales.len()])?;
        let expected = piece.encoding.code.integers().map(|_| len(piece.scales()));
        if let Some(actual) =
            stored.zeros.map(<[u8]>::len).filter(|&actual| Some(actual) != expected)
        {
            return Err(Error::new(ErrorKind::ZeroPointCountMismatch {
                expected: expected.unwrap_or(0),
                actual,
            }));
        }
        let (engine, moved) =
            (&Engine::new(self, &piece.encoding, to), dst.len() + stored.codes.len());
        let decoder = Decoder { engine, stored: &stored, counts, moved };
        #[cfg(feature = "rayon")]
        if let Some(report) = decoder.read_in_shares(piece, dst) {
            return Ok(report);
        }
        Ok(decoder.read(piece, dst))
    }

    fn write(
        self,
        piece: &Piece,
        src: &[u8],
        from: Format,
        [codes, scales]: [&mut [Sink]; 2],
    ) -> Result<(), Error> {
        check_sizes(piece, from, [src.len(), codes.len(), scales.len()])?;
        let (scaling, engine) =
            (scaling_of(piece, from)?, Engine::new(self, &piece.encoding, from));
        #[cfg(feature = "rayon")]
        if engine.quantize_in_shares(scaling, piece, src, [codes, scales]).is_some() {
            return Ok(());
        }
        if !engine.quantize_one_block(scaling, src, [codes, scales]) {
            engine.quantize(scaling, piece, src, [codes, scales]);
        }
        Ok(())
    }

    fn choose(
        self,
        encoding: &BlockEncoding,
        maxima: &[u32],
        source: Dtype,
        scales: &mut [Sink],
    ) -> Result<(), Error> {
        let size = encoding.scale.size();
        check_scales(maxima.len(), scales.len(), size)?;
        let (scaling, engine) =
            (scaling(encoding, source, false)?, Engine::new(self, encoding, SINGLES));
        let (mut magnitudes, mut chosen) = ([0; BLOCKS], [0; BLOCKS]);
        for (maxima, scales) in maxima.chunks(BLOCKS).zip(scales.chunks_mut(BLOCKS * size)) {
            magnitudes
                .iter_mut()
                .zip(maxima)
                .for_each(|(magnitude, bits)| *magnitude = within_range(bits << 1 >> 1, source));
            engine.choose(scaling, &magnitudes[..maxima.len()], &mut chosen[..maxima.len()]);
            engine.store(&chosen[..maxima.len()], scales);
        }
        Ok(())
    }

    pub(super) fn write_codes(
        self,
        piece: &Piece,
        inputs @ (src, scales): (&[u8], &[u8]),
        from: Format,
        codes: &mut [Sink],
    ) -> Result<(), Error> {
        check_sizes(piece, from, [src.len(), codes.len(), scales.len()])?;
        let (numbers, engine) =
            (numbers(&piece.encoding)?, Engine::new(self, &piece.encoding, from));
        #[cfg(feature = "rayon")]
        if engine.encode_in_shares(numbers, piece, inputs, codes).is_some() {
            return Ok(());
        }
        engine.encode(numbers, piece, inputs, codes);
        Ok(())
    }
}

fn len(range: Range<u64>) -> usize {
    narrowed(range.end - range.start)
}

/// Only a mismatch takes a division.
#[inline(always)]
fn check_count(
    expected: usize,
    [bytes, size]: [usize; 2],
    kind: fn(usize, usize) -> ErrorKind,
) -> Result<(), Error> {
    match expected.checked_mul(size) == Some(bytes) {
        true => Ok(()),
        false => Err(Error::new(kind(expected, Error::count_elements(bytes, size)?))),
    }
}

#[inline(always)]
fn check_values(piece: &Piece, bytes: usize, format: Format) -> Result<(), Error> {
    let kind = |expected, actual| ErrorKind::ValueCountMismatch { expected, actual };
    check_count(len(piece.values()), [bytes, format.dtype().size()], kind)
}

#[inline(always)]
pub(super) fn check_scales(expected: usize, bytes: usize, size: usize) -> Result<(), Error> {
    check_count(expected, [bytes, size], |expected, actual| ErrorKind::ScaleCountMismatch {
        expected,
        actual,
    })
}

#[inline(always)]
fn check_sizes(
    piece: &Piece,
    plain: Format,
    [values, actual, scales]: [usize; 3],
) -> Result<(), Error> {
    check_values(piece, values, plain)?;
    let expected = len(piece.codes());
    Error::unless(actual == expected, ErrorKind::CodeCountMismatch { expected, actual })?;
    check_scales(len(piece.scales()), scales, piece.encoding.scale.size())
}

fn numbers(encoding: &BlockEncoding) -> Result<Numbers, Error> {
    match encoding.code.meaning() {
        Meaning::Numbers(numbers) => Ok(numbers),
        Meaning::Table(_) => Err(Error::new(ErrorKind::TableIsReadOnly)),
    }
}

/// Refuses a piece that cannot be quantised by itself.
#[inline(always)]
pub(super) fn scaling_of(piece: &Piece, from: Format) -> Result<Scaling, Error> {
    let ([rows, columns], Range { start, end }) = (piece.encoding.block, piece.values());
    let is_short =
        if columns == u64::MAX { piece.grid.width } else { columns } <= SEARCHED_BLOCK as u64;
    let scaling = scaling(&piece.encoding, from.dtype(), rows == 1 && is_short)?;
    Error::unless(piece.has_whole_blocks(), ErrorKind::SplitBlock { start, end }).map(|()| scaling)
}

/// `can_search` says that the values are at hand, in blocks that the search takes.
#[inline(always)]
fn scaling(encoding: &BlockEncoding, source: Dtype, can_search: bool) -> Result<Scaling, Error> {
    let numbers = numbers(encoding)?;
    let is_searchable =
        can_search && matches!(numbers, Numbers::Integer(_) | Numbers::Float(Small::E2M1));
    Error::unless(is_searchable || encoding.rule != ScaleRule::Search, ErrorKind::CannotSearch)?;
    // By the bits, since a flushing CPU takes a subnormal for zero.
    let is_usable = encoding
        .global
        .is_none_or(|global| (1..f32::INFINITY.to_bits()).contains(&global.value().to_bits()));
    Error::unless(is_usable, ErrorKind::UnusableGlobalScale)?;
    Ok(Scaling::new(numbers, encoding, source))
}
