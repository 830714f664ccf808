//! `nearside doctor`.

use nearside::Nearside;
use nearside::datafusion::arrow::array::RecordBatch;

use crate::failure::Result;
use crate::options::DoctorOptions;
use crate::output::text_column;

pub(crate) fn run(options: &DoctorOptions) -> Result<()> {
    let builder = options
        .security
        .apply(options.transport.apply(Nearside::builder()))?;
    let findings = options
        .cache
        .apply(builder)
        .with_codec(options.codec.codec)
        .diagnose();
    options.format.print(&RecordBatch::try_from_iter([
        ("part", text_column(&findings, |finding| finding.part)),
        ("choice", text_column(&findings, |finding| &finding.choice)),
        ("reason", text_column(&findings, |finding| &finding.reason)),
    ])?)
}
