//! A task's metrics on their way to `EXPLAIN ANALYZE`.

use std::sync::Arc;
use std::time::Duration;

use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::{
    ExecutionPlanMetricsSet, MetricBuilder, MetricValue, MetricsSet,
};
use nearside_operators::operators_planned;

use crate::protocol::{Measure, MetricMessage, OperatorMetrics};

/// For each operator that the coordinator sent, in pre-order.
pub(super) fn readings_of(plan: &Arc<dyn ExecutionPlan>) -> Vec<OperatorMetrics> {
    let metrics = plan.metrics().unwrap_or_default().aggregate_by_name();
    let readings = metrics
        .iter()
        .filter_map(|metric| reading(metric.value()))
        .collect();
    let below = plan.children().into_iter().flat_map(readings_of);
    let sent = operators_planned(plan);
    // A sort that a window has replaced has no readings.
    let replaced = std::iter::repeat_with(OperatorMetrics::default);
    let own = std::iter::once(OperatorMetrics { readings }).chain(replaced);
    own.take(sent).chain(below).collect()
}

/// `None` for what cannot be added up across tasks.
fn reading(value: &MetricValue) -> Option<MetricMessage> {
    use MetricValue as V;
    let measure = match value {
        V::OutputRows(_) => Measure::OutputRows,
        V::ElapsedCompute(_) => Measure::ElapsedCompute,
        V::Time { .. } => Measure::Time,
        V::Count { .. } | V::Gauge { .. } | V::SpillCount(_) | V::SpilledBytes(_) => Measure::Count,
        _ => return None,
    };
    Some(MetricMessage {
        name: value.name().to_owned(),
        measure: measure.into(),
        value: value.as_usize() as u64,
    })
}

pub(crate) fn metrics_of(operator: OperatorMetrics) -> MetricsSet {
    let metrics = ExecutionPlanMetricsSet::new();
    for reading in operator.readings {
        let (builder, measure) = (MetricBuilder::new(&metrics), reading.measure());
        let (count, time) = (reading.value as usize, Duration::from_nanos(reading.value));
        match measure {
            Measure::Count => builder.counter(reading.name, 0).add(count),
            Measure::Time => builder.subset_time(reading.name, 0).add_duration(time),
            Measure::OutputRows => builder.output_rows(0).add(count),
            Measure::ElapsedCompute => builder.elapsed_compute(0).add_duration(time),
        }
    }
    metrics.clone_inner()
}
