//! An error as the command tells it: its remedy names flags, where the library's names options.

use crate::checkpoint::fault::{Advised, Remedy};

pub(super) fn explain(error: &anyhow::Error) -> String {
    let text = format!("{error:#}");
    let Some(advised @ Advised(cause, remedy)) = error.downcast_ref() else { return text };
    let with_flags = match *remedy {
        Remedy::StartAgain => format!("{cause} during the run; try again once nothing writes it"),
        Remedy::DropBlock => format!("--block means {cause}"),
        Remedy::GiveBlock => format!("{cause}; say which, such as --block 128x128"),
        Remedy::ChooseBlock => format!("{cause}; say which with --block"),
        Remedy::ExcludeCopy => {
            format!("{cause}; if this file is a second copy of the model, --exclude it")
        }
        Remedy::ExcludeOtherModels => format!("{cause}; --exclude those of other models"),
        Remedy::OtherFormat { format, as_raw } => {
            let other = format.map(|format| format!("; say --format {format}")).unwrap_or_default();
            let raw = if as_raw { ". If it is raw data after all, say --format raw" } else { "" };
            format!("{cause}{other}{raw}")
        }
    };
    // The cause comes last, after what names its file and its tensor.
    let place = text.strip_suffix(&advised.to_string()).unwrap_or_default();
    format!("{place}{with_flags}")
}
