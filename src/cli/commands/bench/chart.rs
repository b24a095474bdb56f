//! Throughput against size, as SVG: a panel for each operation, and a line for each backend.

use anyhow::Result;
use plotters::prelude::*;

use super::Row;

const PANEL: [u32; 2] = [380, 260];
const PANELS_IN_A_ROW: usize = 3;
const LEGEND_HEIGHT: u32 = 70;
const FONT: &str = "sans-serif";
/// memcpy's comes first. They differ for the colour-blind too.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 0, 0),
    RGBColor(153, 153, 153),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 158, 115),
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
];

fn stroke(contender: usize) -> ShapeStyle {
    COLOURS[contender % COLOURS.len()].stroke_width(2)
}

fn abbreviated(number: &f64) -> String {
    match *number {
        millions @ 1e6.. => format!("{}M", millions / 1e6),
        thousands @ 1e3.. => format!("{}k", thousands / 1e3),
        small => format!("{}", small as f32),
    }
}

/// The `rows` of one operation stand together, by rising size.
pub(super) fn draw(rows: &[Row]) -> Result<String> {
    let (operations, mut svg) =
        (Vec::from_iter(rows.chunk_by(|a, b| a.operation == b.operation)), String::new());
    let grid = (operations.len().div_ceil(PANELS_IN_A_ROW), PANELS_IN_A_ROW);
    let size = (PANEL[0] * grid.1 as u32, PANEL[1] * grid.0 as u32 + LEGEND_HEIGHT);
    let whole = SVGBackend::with_string(&mut svg, size).into_drawing_area();
    whole.fill(&WHITE)?;
    let (legend, panels) = whole.split_vertically(LEGEND_HEIGHT);
    legend.draw(&Text::new(
        "GB/s, read plus written, against the number of values, on one thread",
        (20, 12),
        (FONT, 22),
    ))?;
    for (at, name) in rows.iter().take(1).flat_map(|row| row.gb_per_second.keys()).enumerate() {
        let left = 20 + 140 * at as i32;
        legend.draw(&PathElement::new([(left, 52), (left + 26, 52)], stroke(at)))?;
        legend.draw(&Text::new(&**name, (left + 32, 45), (FONT, 18)))?;
    }
    for (rows, panel) in operations.into_iter().zip(panels.split_evenly(grid)) {
        let sizes = rows[0].values as f64 / 1.3..rows[rows.len() - 1].values as f64 * 1.3;
        // Whole decades, so that the labels do not crowd.
        let decades = rows.iter().flat_map(Row::speeds).map(f64::log10);
        let speeds = 10f64.powf(decades.clone().fold(1.0, f64::min).floor())
            ..10f64.powf(decades.fold(2.0, f64::max).ceil());
        let mut chart = ChartBuilder::on(&panel)
            .caption(&rows[0].operation, (FONT, 18))
            .margin(10)
            .x_label_area_size(24)
            .y_label_area_size(40)
            .build_cartesian_2d(sizes.log_scale(), speeds.log_scale())?;
        let mut mesh = chart.configure_mesh();
        mesh.x_label_formatter(&abbreviated)
            .y_label_formatter(&abbreviated)
            .label_style((FONT, 15));
        mesh.y_labels(7).max_light_lines(0).bold_line_style(BLACK.mix(0.1)).draw()?;
        for contender in 0..rows[0].gb_per_second.len() {
            let points = rows
                .iter()
                .filter_map(|row| Some((row.values as f64, row.speeds().nth(contender)?)));
            chart.draw_series(LineSeries::new(points, stroke(contender).filled()).point_size(2))?;
        }
    }
    whole.present()?;
    drop((whole, legend, panels));
    Ok(svg)
}
