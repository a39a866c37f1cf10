-- One small call of each elementwise function, matrix operation and sort of buffers.
return function(cuhash)
  local integers = cuhash.random { shape = { 70, 3 }, low = -9, high = 9, seed = 1 }
  local long_rows = cuhash.random { shape = { 2, 70 }, low = 0, high = 9, seed = 1 }

  return {
    arange = function() return cuhash.arange(9):sum() end,
    ["abs and sqrt"] = function() return integers:abs():sqrt():sum() end,
    modulo = function() return (integers % 4):sum() + (integers % (1 << 40)):sum() end,
    where = function() return cuhash.where(integers, integers, 0.5):sum() end,
    ["column sums"] = function() return integers:sum { axis = 1 }[2] end,
    ["row sums"] = function() return long_rows:sum { axis = 2 }:sum { axis = 2 }[2] end,
    matmul = function() return integers:matmul { 1, 2, 3 }:sum() end,
    ["transposed matmul"] = function() return integers:matmul(integers, { transpose_left = true }):sum() end,
    argsort = function()
      return integers:columns { 1 }:argsort()[1] + (integers / 2):columns { 2 }:argsort()[1]
    end,
  }
end
