"""Writes source-FORMAT.las with laspy, with random bytes in every field, into the given directory."""

import sys

import laspy
import numpy as np
import pyproj

VERSIONS = {0: "1.2", 1: "1.3", 2: "1.2", 3: "1.2", 6: "1.4", 7: "1.4", 8: "1.4"}
# 40 chunks of LAZ exercise the adaptive models of its chunk table.
ROW_COUNTS = {0: 2_000_000, 7: 120_000}

for point_format, version in VERSIONS.items():
    header = laspy.LasHeader(version=version, point_format=point_format)
    header.scales, header.offsets = [0.01, 0.01, 0.001], [5e5, 4e6, 0]
    header.file_source_id = 17
    header.add_crs(pyproj.CRS.from_epsg(32633))
    header.vlrs.append(laspy.VLR("vendor", 7, "notes", b"short record"))
    row_count = ROW_COUNTS.get(point_format, 1000)
    if point_format:
        header.add_extra_dim(laspy.ExtraBytesParams("depth", "i2", scales=[0.01], offsets=[5.0]))
        header.add_extra_dim(laspy.ExtraBytesParams("direction", "3u1"))
    las = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(row_count, header=header))
    generator = np.random.default_rng(point_format)
    record_bytes = las.points.array.view(np.uint8).reshape(row_count, -1)
    random_count = row_count if point_format else row_count // 50
    rows = generator.choice(row_count, random_count, replace=False)
    record_bytes[rows] = generator.integers(0, 256, (random_count, record_bytes.shape[1]), np.uint8)
    if version == "1.4":
        las.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("vendor", 8, "", b"x" * 70000)])
    las.write(f"{sys.argv[1]}/source-{point_format}.las")
