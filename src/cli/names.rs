//! The names that an argument may have.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use crate::types::names::{Named, Names, value_named};
use crate::{Dtype, Endian};

/// Those that a model is computed in.
pub(crate) const MODEL_DTYPES: Names<Dtype> = Dtype::NAMES.split_at(3).0;
pub(crate) const ENDIANS: Names<Endian> = &[(&["big"], Endian::Big), (&["little"], Endian::Little)];

pub(crate) fn torch_name(dtype: Dtype) -> &'static str {
    dtype.names()[1]
}

pub(crate) fn one_of<T: Copy + Send + Sync + 'static>(
    names: Names<T>,
) -> impl TypedValueParser<Value = T> {
    let values = names.iter().map(|(names, _)| PossibleValue::new(names[0]).aliases(&names[1..]));
    PossibleValuesParser::new(values)
        .try_map(move |name| value_named(names, &name).ok_or("unknown name"))
}
