"""Reads the files of write_files.lua, in the working directory, with other programs' readers."""

import glob
import unittest

import laspy
import numpy as np
import open3d
from numpy.testing import assert_allclose, assert_array_equal

POSITIONS = {name: [[x, 0.5, 1.5], [2, 4, -8]] for name, x in [("near", 0.25), ("far", 500000.123)]}
COLORS = np.array([[200, 50, 25], [100, 150, 75]])
NORMALS = [[0, 0, -1], [1, 0, 0]]
LABELS = [2, 6]


def read_las(path):
    # The parallel decoder locates chunks through the chunk table.
    return laspy.read(path, laz_backend=laspy.LazBackend.LazrsParallel)


class LaspyTest(unittest.TestCase):
    def test_copies_equal_their_sources(self):
        paths = glob.glob("copy-*")
        self.assertEqual(len(paths), 14)
        for path in paths:
            with self.subTest(path):
                copy, source = read_las(path), read_las(f"source-{path[5]}.las")
                self.assertTrue(copy.points.array.tobytes() == source.points.array.tobytes())
                assert_array_equal(copy.xyz, source.xyz)
                self.assertEqual(copy.point_format, source.point_format)
                for name in ("version", "file_source_id", "mins", "maxs", "number_of_points_by_return"):
                    assert_array_equal(getattr(copy.header, name), getattr(source.header, name), name)
                self.assertEqual(copy.header.parse_crs().to_epsg(), 32633)
                self.assertEqual(copy.vlrs.get_by_id("vendor")[0].record_data, b"short record")
                self.assertEqual(copy.evlrs, source.evlrs)

    def test_new_files(self):
        for name, positions in POSITIONS.items():
            for extension in ("las", "laz"):
                with self.subTest(f"{name}.{extension}"):
                    las = read_las(f"{name}.{extension}")
                    assert_allclose(las.xyz, positions, rtol=0, atol=1e-9)
                    assert_array_equal(np.transpose([las.red, las.green, las.blue]), COLORS * 257)
                    assert_array_equal(np.transpose([las.NormalX, las.NormalY, las.NormalZ]), NORMALS)
                    assert_array_equal(las.classification, LABELS)
                    self.assertEqual(las.header.parse_crs().to_epsg(), 32633)

    def test_empty_file(self):
        self.assertEqual(len(read_las("empty.laz")), 0)


class Open3dTest(unittest.TestCase):
    def test_new_and_converted_files(self):
        for name, positions in [*POSITIONS.items(), ("from-laz", POSITIONS["near"])]:
            for extension in ("ply", "pcd"):
                path = f"{name}.{extension}"
                with self.subTest(path):
                    cloud = open3d.io.read_point_cloud(path)
                    assert_allclose(cloud.points, positions, rtol=0, atol=1e-9)
                    assert_allclose(np.asarray(cloud.colors) * 255, COLORS)
                    assert_array_equal(cloud.normals, NORMALS)
                    attributes = open3d.t.io.read_point_cloud(path).point
                    assert_array_equal(attributes["classification"].numpy().ravel(), LABELS)


unittest.main()
