"""Prints the median seconds that Open3D takes to downsample a .npy of points at voxel size 1."""
import statistics
import sys
import timeit

import numpy
import open3d

# Open3D starts its grid half a voxel below the min; an extra point aligns it with cuhash's grid.
points = numpy.load(sys.argv[1]).astype(numpy.float64)
points = numpy.vstack([points, numpy.floor(points.min(axis=0)) - 0.5])
cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
print(statistics.median(timeit.repeat(lambda: cloud.voxel_down_sample(1.0), number=1, repeat=3)))
