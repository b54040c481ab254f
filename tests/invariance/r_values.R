# Writes r_values.json: Rscript r_values.R DATA_FOLDER > r_values.json
suppressMessages({library(mirt); library(TAM); library(psych)})
folder <- commandArgs(TRUE)[1]
read <- function(name) read.csv(file.path(folder, name))
bfi <- read("bfi.csv")

by_gender <- function(scale, model) {
  equal <- list(character(), c("slopes", "free_var"), c("slopes", "intercepts", "free_var", "free_means"))
  fits <- lapply(equal, function(own) multipleGroup(
    bfi[paste0(scale, 1:5)], 1, factor(bfi$gender), model, invariance = own, quadpts = 121, TOL = 1e-6,
    verbose = FALSE, technical = list(theta_lim = c(-8, 8), NCYCLES = 5000)))
  list(loglik = sapply(fits, extract.mirt, "logLik"), parameters = sapply(fits, extract.mirt, "nest"))
}

squares <- function(data) {
  fit <- tam.mml(data, control = list(nodes = seq(-8, 8, 0.1), conv = 1e-6, convD = 1e-7), verbose = FALSE)
  own <- msq.itemfit(fit)$itemfit
  list(infit = own$Infit, infit_z = own$Infit_t, outfit = own$Outfit, outfit_z = own$Outfit_t)
}

raw <- as.matrix(read("sat12_raw.csv"))
raw <- raw[, colnames(raw) != "id"]
raw[raw == 8] <- NA
keyed <- 1 * sweep(raw, 2, read("sat12_key.csv")$key, "==")
science <- read("science.csv")
science <- science[names(science) != "id"] - 1
neurotic <- bfi[paste0("N", 1:5)]
alphas <- sapply(list(na.omit(neurotic), neurotic), function(own) psych::alpha(own)$total$raw_alpha)

results <- list(N_graded = by_gender("N", "graded"), A_gpcm = by_gender("A", "gpcm"),
                sat12 = squares(keyed), science = squares(science),
                alpha = list(complete = alphas[1], pairwise = alphas[2]))
entries <- function(values, text) paste0('"', names(values), '": ', sapply(values, text), collapse = ",\n")
numbers <- function(x) paste0("[", paste(round(x, 4), collapse = ", "), "]")
cat("{\n", entries(results, function(own) paste0("{\n", entries(own, numbers), "\n}")), "\n}\n", sep = "")
