//! The visual detector: a screenshot against a committed picture.

mod chromium;
mod picture;

use healhost_jobs::detector::{DIFFERENCE, RECORDED, SCREENSHOT, Visual};

use crate::failure::Failure;
use crate::recording;
use crate::request::Request;
use crate::server;
use picture::Picture;

const SIZE: (u32, u32) = (1280, 720);
/// At the usual size, about one letter of text.
const TOLERANCE: f64 = 0.0001;
const THRESHOLD: u8 = 16;

pub fn run(options: &Visual) -> Result<String, Failure> {
    let recorded = recording::read(&options.file, Picture::decode)?;
    let browser = chromium::find()?;
    let size = (
        options.width.unwrap_or(SIZE.0),
        options.height.unwrap_or(SIZE.1),
    );
    server::with(&options.common(), |server| {
        let page = &server.address.target;
        // Chromium draws an error page as readily as any other.
        let status = server.ask(&Request::get(page))?.status;
        if status >= 400 {
            return Err(Failure::red(format!(
                "GET {page} failed: its status is {status}"
            )));
        }
        let png = chromium::screenshot(&browser, &options.url, size, server.timeout)?;
        let seen = Picture::decode(&png)
            .map_err(|why| Failure::unusable(format!("cannot use the screenshot: {why}")))?;
        let Some(recorded) = &recorded else {
            recording::leave(RECORDED, &png)?;
            return Ok(format!("{page} was drawn at {}", seen.dimensions()));
        };
        let (verdict, difference) = compare(recorded, &seen, options);
        let file = &options.file;
        let mut left = String::new();
        let finding = match verdict {
            Ok(finding) => return Ok(format!("{page} matches {file}: {finding}")),
            Err(finding) => finding,
        };
        let difference = difference.map(|picture| picture.encode()).transpose();
        let difference = difference
            .map_err(|why| Failure::unusable(format!("cannot draw {DIFFERENCE}: {why}")))?;
        for (name, content) in [(SCREENSHOT, Some(png)), (DIFFERENCE, difference)] {
            if let Some(content) = content {
                left += &format!("See {}\n", recording::leave(name, &content)?.display());
            }
        }
        Err(
            Failure::red(format!("{page} does not match {file}: {finding}"))
                .after(&format!("{left}FAIL: {file} - {finding}")),
        )
    })
}

/// The finding, which is an error if it is red, and the difference if there can be one.
fn compare(
    recorded: &Picture,
    seen: &Picture,
    options: &Visual,
) -> (Result<String, String>, Option<Picture>) {
    let Some(difference) = recorded.difference(seen, options.threshold.unwrap_or(THRESHOLD)) else {
        let was = recorded.dimensions();
        let is = seen.dimensions();
        return (Err(format!("its size is {is}, not {was}")), None);
    };
    let count = difference.count;
    let tolerance = options.tolerance.unwrap_or(TOLERANCE);
    let share = f64::from(count) / f64::from(seen.area());
    let mut finding =
        format!("{count} pixels differ, a share of {share:.5} (`tolerance` is {tolerance})");
    if let Some([left, top, right, bottom]) = difference.bounds {
        finding += &format!(", from {left},{top} to {right},{bottom}");
    }
    let verdict = if share > tolerance {
        Err(finding)
    } else {
        Ok(finding)
    };
    (verdict, Some(difference.picture))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ten pixels wide and white, but for `marked` pixels that are darker in one channel.
    fn page(height: u32, marked: usize, darker: u8) -> Picture {
        let mut pixels = vec![[255; 3]; 10 * height as usize];
        pixels[12..12 + marked].fill([255, 255 - darker, 255]);
        let width = 10;
        Picture {
            width,
            height,
            pixels,
        }
    }

    fn verdict(seen: &Picture) -> Result<String, String> {
        let options = Visual {
            tolerance: Some(0.02),
            ..Visual::default()
        };
        compare(&page(10, 0, 0), seen, &options).0
    }

    #[test]
    fn a_page_is_red_only_beyond_both_the_threshold_and_the_tolerance() {
        assert!(verdict(&page(10, 50, THRESHOLD)).is_ok());
        assert!(verdict(&page(10, 2, 255)).is_ok());
        assert_eq!(
            verdict(&page(10, 3, THRESHOLD + 1)).unwrap_err(),
            "3 pixels differ, a share of 0.03000 (`tolerance` is 0.02), from 2,1 to 4,1"
        );
    }

    #[test]
    fn another_size_is_red() {
        assert_eq!(
            verdict(&page(11, 0, 0)).unwrap_err(),
            "its size is 10x11, not 10x10"
        );
    }
}
