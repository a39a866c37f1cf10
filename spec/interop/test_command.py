"""Reads the command's outputs with other programs' readers. Run after write_sources.py, in its directory."""

import os
import pathlib
import subprocess
import unittest

import laspy
import numpy as np
import open3d
from numpy.testing import assert_allclose, assert_array_equal

CASES = pathlib.Path(__file__).parent.parent / "fixtures" / "cases"
COLORS = [[200, 50, 25], [100, 150, 75], [10, 20, 250]]


def run_command(*arguments):
    subprocess.run([os.environ["CUHASH_COMMAND"], *arguments], check=True, capture_output=True)


def convert_case(name, extension):
    path = f"command-{name}.{extension}"
    run_command("convert", CASES / name, path)
    return open3d.io.read_point_cloud(path)


class LaspyTest(unittest.TestCase):
    def test_convert_keeps_records(self):
        for point_format in (1, 7):
            run_command("convert", f"source-{point_format}.las", "command.laz")
            copy, source = laspy.read("command.laz"), laspy.read(f"source-{point_format}.las")
            self.assertTrue(copy.points.array.tobytes() == source.points.array.tobytes())
            self.assertEqual(copy.header.version, source.header.version)
            self.assertEqual(copy.header.parse_crs().to_epsg(), 32633)

    def test_convert_adjusts_the_time_offset_of_las_1_5(self):
        source = laspy.LasData(laspy.LasHeader(version="1.5", point_format=6))
        source.header.global_encoding.gps_time_offset = True
        source.header.gps_time_offset = 1480
        source.x = source.y = source.z = source.gps_time = np.array([-2.5, 7.25])
        source.write("offset.las")
        run_command("convert", "offset.las", "command.las")
        copy = laspy.read("command.las")
        assert_array_equal(copy.gps_time, source.gps_time + 480e6)
        self.assertEqual(copy.header.global_encoding.gps_time_type, laspy.header.GpsTimeType.STANDARD)
        self.assertFalse(copy.header.global_encoding.gps_time_offset)
        self.assertEqual(copy.header.vlrs, [])
        with self.assertRaises(subprocess.CalledProcessError) as caught:
            run_command("merge", "offset.las", "command.las", "-o", "merged.las")
        self.assertIn(b"minus 1480 x 10^6 s in offset.las", caught.exception.stderr)

    def test_thinning_keeps_first_records(self):
        run_command("voxelize", "source-7.las", "-s", "4194304", "--keep", "first", "-o", "command.laz")
        thinned, source = laspy.read("command.laz"), laspy.read("source-7.las")
        first_rows = np.sort(np.unique(source.xyz // 4194304, axis=0, return_index=True)[1])
        self.assertTrue(thinned.points.array.tobytes() == source.points.array[first_rows].tobytes())
        assert_array_equal(thinned.header.maxs, thinned.xyz.max(axis=0))
        self.assertEqual(thinned.header.parse_crs().to_epsg(), 32633)

    def test_merge_of_different_scales_and_crs_spellings(self):
        crs = laspy.read("source-7.las").header.parse_crs()
        tiles = []
        for version, point_format, scale, offset in [("1.2", 1, 0.01, 0), ("1.4", 6, 0.001, 4e6)]:
            header = laspy.LasHeader(version=version, point_format=point_format)
            header.scales, header.offsets = [scale] * 3, [5e5, offset, 0]
            header.add_crs(crs)
            tile = laspy.LasData(header)
            tile.xyz = np.array([[5e5, 4e6, 0]]) + scale * np.arange(1, 4)[:, None]
            tile.classification = [2, 6, 9]
            tile.write(f"tile-{point_format}.las")
            tiles.append(tile.xyz)
        run_command("merge", "tile-1.las", "tile-6.las", "--fields", "classification", "-o", "command.las")
        merged = laspy.read("command.las")
        assert_allclose(merged.xyz, np.concatenate(tiles), rtol=0, atol=1e-8)
        assert_array_equal(merged.classification, [2, 6, 9] * 2)
        self.assertEqual(merged.header.parse_crs().to_epsg(), 32633)

    def test_empty_crop(self):
        run_command("convert", CASES / "colour16_crs.las", "command.laz", "--box", "0,0,1,1")
        las = laspy.read("command.laz")
        self.assertEqual((len(las), las.header.parse_crs().to_epsg()), (0, 32633))


class Open3dTest(unittest.TestCase):
    def test_positions_and_colors(self):
        near = [[0.25] * 3, [0.75] * 3, [3.5, 2.5, 1.5]]
        far = [[500000.25, 4000000.25, 10.25], [500000.75, 4000000.75, 10.75], [500003.5, 4000002.5, 12.5]]
        for name, positions in [("named_rgb.csv", near), ("scan_rgb.pts", near), ("colour16_crs.las", far)]:
            for extension in ("ply", "pcd", "pts"):
                with self.subTest(f"{name}.{extension}"):
                    cloud = convert_case(name, extension)
                    assert_array_equal(cloud.points, positions)
                    assert_allclose(np.asarray(cloud.colors) * 255, COLORS)
        assert_array_equal(convert_case("ascii_f4.pcd", "pcd").points, near)

    def test_normals(self):
        for name, extension in [("normals.ply", "pcd"), ("normals.pcd", "ply")]:
            assert_array_equal(convert_case(name, extension).normals, [[1, 0, 0], [0, 1, 0], [0, 0, 1]])


unittest.main()
