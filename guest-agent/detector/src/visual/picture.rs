//! PNG pictures, and the difference between two.

use std::io::Cursor;

use png::{ColorType, Decoder, Encoder, EncodingError, Transformations};

const MAX_SIDE: u32 = 4096;
const MARK: [u8; 3] = [255, 0, 0];

#[derive(Debug, PartialEq, Eq)]
pub struct Picture {
    pub width: u32,
    pub height: u32,
    /// Red, green and blue, row by row.
    pub pixels: Vec<[u8; 3]>,
}

pub struct Difference {
    pub count: u32,
    /// The left, top, right and bottom of the pixels that differ.
    pub bounds: Option<[u32; 4]>,
    /// Those pixels in red, on a pale copy of the recording.
    pub picture: Picture,
}

impl Picture {
    /// Takes any colour type and depth, since optimisers change them. Transparency shows white.
    pub fn decode(png: &[u8]) -> Result<Self, String> {
        if png.starts_with(b"version https://git-lfs") {
            return Err("it is a Git LFS pointer, not the picture".into());
        }
        let invalid = |why| format!("it is not a valid PNG: {why}");
        let mut decoder = Decoder::new(Cursor::new(png));
        decoder.set_transformations(Transformations::normalize_to_color8());
        let mut reader = decoder.read_info().map_err(invalid)?;
        let (width, height) = reader.info().size();
        let length = reader
            .output_buffer_size()
            .filter(|_| width.max(height) <= MAX_SIDE);
        let mut samples = vec![0; length.ok_or(format!("a side is over {MAX_SIDE} pixels"))?];
        let frame = reader.next_frame(&mut samples).map_err(invalid)?;
        let pixels = samples.chunks_exact(frame.color_type.samples());
        let pixels = pixels.map(|pixel| match *pixel {
            [red, green, blue] => [red, green, blue],
            [red, green, blue, alpha] => [red, green, blue].map(|level| on_white(level, alpha)),
            [grey, alpha] => [on_white(grey, alpha); 3],
            _ => [pixel[0]; 3],
        });
        let pixels = pixels.collect();
        Ok(Self {
            width,
            height,
            pixels,
        })
    }

    pub fn encode(&self) -> Result<Vec<u8>, EncodingError> {
        let mut png = Vec::new();
        let mut encoder = Encoder::new(&mut png, self.width, self.height);
        encoder.set_color(ColorType::Rgb);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(self.pixels.as_flattened())?;
        writer.finish()?;
        Ok(png)
    }

    pub fn dimensions(&self) -> String {
        format!("{}x{}", self.width, self.height)
    }

    pub fn area(&self) -> u32 {
        self.width * self.height
    }

    /// A pixel differs if any channel does by more than `threshold`. Needs equal sizes.
    pub fn difference(&self, other: &Self, threshold: u8) -> Option<Difference> {
        let Self { width, height, .. } = *self;
        if (width, height) != (other.width, other.height) {
            return None;
        }
        let mut count = 0;
        let mut bounds = None;
        let mut pixels = Vec::new();
        for (index, (ours, theirs)) in (0..).zip(self.pixels.iter().zip(&other.pixels)) {
            if ours
                .iter()
                .zip(theirs)
                .all(|(a, b)| a.abs_diff(*b) <= threshold)
            {
                pixels.push([on_white(ours[1], 48); 3]);
                continue;
            }
            let (x, y): (u32, u32) = (index % width, index / width);
            let [left, top, right, _] = bounds.unwrap_or([x, y, x, y]);
            bounds = Some([left.min(x), top, right.max(x), y]);
            count += 1;
            pixels.push(MARK);
        }
        let picture = Self {
            width,
            height,
            pixels,
        };
        Some(Difference {
            count,
            bounds,
            picture,
        })
    }
}

fn on_white(level: u8, alpha: u8) -> u8 {
    let ink = u16::from(255 - level) * u16::from(alpha) / 255;
    255 - u8::try_from(ink).unwrap_or(u8::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn row(color: ColorType, width: u32, samples: &[u8]) -> Result<Picture, String> {
        let mut png = Vec::new();
        let mut encoder = Encoder::new(&mut png, width, 1);
        encoder.set_color(color);
        encoder.set_palette(&[9, 9, 9, 255, 255, 255][..]);
        encoder
            .write_header()
            .unwrap()
            .write_image_data(samples)
            .unwrap();
        Picture::decode(&png)
    }

    #[test]
    fn every_colour_type_gives_the_same_pixels() {
        for (color, samples) in [
            (ColorType::Grayscale, &[9, 255][..]),
            (ColorType::GrayscaleAlpha, &[9, 255, 0, 0]),
            (ColorType::Indexed, &[0, 1]),
            (ColorType::Rgba, &[9, 9, 9, 255, 1, 2, 3, 0]),
        ] {
            assert_eq!(row(color, 2, samples).unwrap().pixels, [[9; 3], [255; 3]]);
        }
    }

    #[test]
    fn a_huge_picture_is_refused_before_it_is_unpacked() {
        let refusal = row(ColorType::Grayscale, 4097, &[0; 4097]).unwrap_err();
        assert_eq!(refusal, "a side is over 4096 pixels");
    }

    proptest! {
        #![proptest_config(crate::quick())]

        #[test]
        fn a_cut_picture_is_whole_or_refused(pixels: [[u8; 3]; 6], cut: prop::sample::Index) {
            let picture = Picture { width: 3, height: 2, pixels: pixels.into() };
            let png = picture.encode().unwrap();
            prop_assert_eq!(&Picture::decode(&png).unwrap(), &picture);
            let part = Picture::decode(&png[..cut.index(png.len())]);
            prop_assert!(part.is_err() || part == Ok(picture));
        }
    }
}
