//! One bar for each peer in each cell: how many times as fast Regnal is, on a logarithmic scale.

use super::plan::REGNAL;
use super::records::{Row, figure};
use super::tables::headline;
use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use std::path::Path;

const WIDTH: i32 = 980;
const TOP: i32 = 88;
const MARGIN: i32 = 16;
const CELLS_START: i32 = 110;
/// Where the column of Regnal's own figures ends.
const FIGURES_END: i32 = 360;
/// The bars' span. Beyond it is room for the longest one's label.
const PLOT: (i32, i32) = (400, WIDTH - 150);
const BAR: i32 = 13;
const ROW_GAP: i32 = 8;
const INK: RGBColor = RGBColor(0x24, 0x29, 0x2f);
const RULE: RGBColor = RGBColor(0xdd, 0xe1, 0xe6);

type Canvas<'a> = DrawingArea<SVGBackend<'a>, plotters::coord::Shift>;

/// The powers of two at the ends of the axis.
struct Scale {
    least: i32,
    most: i32,
}

impl Scale {
    fn covering(ratios: impl Iterator<Item = f64>) -> Scale {
        let widen = |Scale { least, most }, power: f64| Scale {
            least: least.min(power.floor() as i32),
            most: most.max(power.ceil() as i32),
        };
        ratios.map(f64::log2).fold(Scale { least: -1, most: 1 }, widen)
    }

    fn x(&self, ratio: f64) -> i32 {
        let share = (ratio.log2() - f64::from(self.least)) / f64::from(self.most - self.least);
        PLOT.0 + (share * f64::from(PLOT.1 - PLOT.0)).round() as i32
    }
}

fn colour(system: &str) -> RGBColor {
    match system {
        "openraft" => RGBColor(0x00, 0x72, 0xb2),
        "openraft-packed" => RGBColor(0x8e, 0xc9, 0xee),
        "etcd" => RGBColor(0x00, 0x9e, 0x73),
        "raft-rs" => RGBColor(0xd5, 0x5e, 0x00),
        "raft-rs-many" => RGBColor(0xf2, 0xb2, 0x79),
        _ => RGBColor(0xa8, 0xad, 0xb3),
    }
}

fn ratios(row: &Row) -> Vec<(&str, f64)> {
    row.systems.iter().filter_map(|peer| Some((&*peer.system, row.ratio(peer)?))).collect()
}

fn height(row: &Row) -> i32 {
    BAR * ratios(row).len() as i32 + ROW_GAP
}

/// Draws nothing, and says so, if no row has both Regnal and a peer.
pub(super) fn draw(rows: &[Row], path: &Path) -> Result<bool> {
    let rows: Vec<_> = rows.iter().filter(|row| !ratios(row).is_empty()).collect();
    if rows.is_empty() {
        return Ok(false);
    }
    let scale = Scale::covering(rows.iter().flat_map(|row| ratios(row)).map(|(_, ratio)| ratio));
    let bottom = TOP + rows.iter().map(|row| height(row)).sum::<i32>();
    let canvas = SVGBackend::new(path, (WIDTH as u32, (bottom + MARGIN) as u32)).into_drawing_area();
    canvas.fill(&WHITE)?;
    write(&canvas, "How many times as fast Regnal is as each peer", 22, HPos::Left, (MARGIN, 24))?;
    let key =
        "Medians, on a logarithmic scale. Left of 1× the peer is faster. The floor is the same I/O with no consensus.";
    write(&canvas, key, 15, HPos::Left, (MARGIN, 48))?;
    write(&canvas, "Clients × payload", 15, HPos::Left, (CELLS_START, TOP - 12))?;
    write(&canvas, "Regnal", 15, HPos::Right, (FIGURES_END, TOP - 12))?;
    for ratio in (scale.least..=scale.most).map(|power| 2_f64.powi(power)) {
        let x = scale.x(ratio);
        canvas.draw(&PathElement::new([(x, TOP), (x, bottom)], if ratio == 1.0 { INK } else { RULE }))?;
        let label = if ratio < 1.0 { format!("1/{}×", ratio.recip()) } else { format!("{ratio}×") };
        write(&canvas, &label, 15, HPos::Center, (x, TOP - 12))?;
    }
    let mut top = TOP;
    for group in rows.chunk_by(|a, b| a.cell.scenario == b.cell.scenario) {
        canvas.draw(&PathElement::new([(MARGIN, top), (WIDTH - MARGIN, top)], RULE))?;
        write(&canvas, &group[0].cell.scenario, 17, HPos::Left, (MARGIN, top + height(group[0]) / 2))?;
        for row in group {
            draw_row(&canvas, &scale, row, top)?;
            top += height(row);
        }
    }
    canvas.present()?;
    Ok(true)
}

fn draw_row(canvas: &Canvas, scale: &Scale, row: &Row, top: i32) -> Result<()> {
    let (cell, middle) = (&row.cell, top + height(row) / 2);
    let (name, unit) = match row.is_timed() {
        true => (cell.variant.replace('-', " "), " ms"),
        false => (format!("{} × {} B {}", cell.clients, cell.payload, cell.variant), "/s"),
    };
    write(canvas, name.trim_end(), 15, HPos::Left, (CELLS_START, middle))?;
    if let Some(ours) = row.of(REGNAL).and_then(|runs| headline(row, runs)) {
        write(canvas, &format!("{}{unit}", figure(ours)), 15, HPos::Right, (FIGURES_END, middle))?;
    }
    for (place, (system, ratio)) in (0..).zip(ratios(row)) {
        let (y, left, right) = (top + ROW_GAP / 2 + place * BAR, scale.x(ratio.min(1.0)), scale.x(ratio.max(1.0)));
        canvas.draw(&Rectangle::new([(left, y + 1), (right, y + BAR - 1)], colour(system).filled()))?;
        write(canvas, &format!("{}× {system}", figure(ratio)), 13, HPos::Left, (right + 5, y + BAR / 2))?;
    }
    Ok(())
}

fn write(canvas: &Canvas, text: &str, size: i32, side: HPos, at: (i32, i32)) -> Result<()> {
    let style = ("sans-serif", size).into_font().color(&INK).pos(Pos::new(side, VPos::Center));
    Ok(canvas.draw_text(text, &style, at)?)
}
