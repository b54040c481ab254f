# Writes mirt_factors.json: exploratory fits of real data on fine grids, and their rotations.
# Rscript mirt_factors.R DATA_FOLDER
suppressMessages({library(mirt); library(GPArotation)})
folder <- commandArgs(TRUE)[1]
bfi <- read.csv(file.path(folder, "bfi.csv"))
of <- function(traits) bfi[paste0(rep(traits, each = 5), 1:5)]
words <- subset(read.csv(file.path(folder, "long_gss_wordsum.csv")), wave == 1)
words <- words[grep("^word", names(words))]
cases <- list(
  graded2 = list(of(c("E", "N")), 2, "graded", 31),
  gpcm2 = list(of(c("A", "C")), 2, "gpcm", 31),
  binary2 = list(words[rowSums(!is.na(words)) > 0, ], 2, "2PL", 31),
  graded3 = list(of(c("C", "E", "N")), 3, "graded", 21)
)
numbers <- function(x) paste0("[", paste(round(x, 4), collapse = ", "), "]")
set.seed(1)
entries <- sapply(names(cases), function(name) {
  own <- cases[[name]]
  on_grid <- function(points, reach, ...) {
    mirt(own[[1]], own[[2]], own[[3]], quadpts = points, TOL = 5e-4, verbose = FALSE,
         technical = list(theta_lim = c(-reach, reach)), ...)
  }
  fit <- on_grid(own[[4]], 5, pars = mod2values(on_grid(11, 3.5)))  # a coarse grid saves time
  plain <- extract.mirt(fit, "F")
  if (own[[3]] == "gpcm") {  # there F has lost the items' signs, so the slopes are compared
    slopes <- coef(fit, simplify = TRUE)$items[, 1:own[[2]]]
    plain <- slopes / sqrt(rowSums(slopes^2) + 1.702^2)
  }
  ways <- list(oblimin = oblimin, geomin = geominQ, varimax = Varimax)
  if (own[[2]] > 2) ways$bifactor <- bifactorT
  rotated <- sapply(ways, function(way) numbers(t(way(plain, randomStarts = 30)$loadings)))
  sprintf(' "%s": {\n  "loglik": %.3f,\n%s\n }', name, extract.mirt(fit, "logLik"),
          paste0('  "', names(ways), '": ', rotated, collapse = ",\n"))
})
writeLines(c("{", paste(entries, collapse = ",\n"), "}"), "mirt_factors.json")
