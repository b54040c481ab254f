# Writes mirt_overall.json: Rscript mirt_overall.R DATA_FOLDER > mirt_overall.json
suppressMessages(library(mirt))
read <- function(name) read.csv(file.path(commandArgs(TRUE)[1], paste0(name, ".csv")))
bfi <- read("bfi")
neuroticism <- na.omit(bfi[c(paste0("N", 1:5), "gender")])
two <- na.omit(bfi[c(paste0("N", 1:5), paste0("C", 1:5))])
fit <- function(data, type, model = 1) {
  mirt(data, model, type, quadpts = 61, TOL = 1e-6, verbose = FALSE, technical = list(NCYCLES = 5000))
}
fits <- list(
  lsat7_2pl = fit(read("lsat7")[-1], "2PL"),
  lsat7_rasch = fit(read("lsat7")[-1], "Rasch"),
  form_x_2pl = fit(read("form_x"), "2PL"),
  science_graded = fit(read("science")[-1], "graded"),
  science_gpcm = fit(read("science")[-1], "gpcm"),
  neuroticism = fit(neuroticism[1:5], "graded"),
  two_scales = fit(two, "graded", mirt.model("N = 1-5\nC = 6-10\nCOV = N*C")),
  by_gender = multipleGroup(
    neuroticism[1:5], 1, factor(neuroticism$gender), itemtype = "graded", TOL = 1e-6, verbose = FALSE,
    invariance = c("slopes", "intercepts", "free_means", "free_var")
  )
)
describe <- function(name) {
  m <- fits[[name]]
  values <- unlist(M2(m, type = "C2", quadpts = 61))
  parts <- sprintf('"%s": %.6g', names(values), values)
  if (name != "by_gender") {
    ld <- residuals(m, type = "LD", verbose = FALSE)
    parts <- c(parts, sprintf('"ld": [%s]', toString(signif(head(ld[lower.tri(ld)], 45), 5))))
  }
  sprintf(' "%s": {%s}', name, toString(parts))
}
cat("{\n", paste(sapply(names(fits), describe), collapse = ",\n"), "\n}\n", sep = "")
