# A normal point estimate, for jobs that clmm does not finish: Rscript with_lmer.R DATA.csv FORMULA
library(lme4)
arguments <- commandArgs(trailingOnly = TRUE)
fit <- lmer(as.formula(arguments[2]), data = read.csv(arguments[1], stringsAsFactors = TRUE))
print(tail(coef(summary(fit)), 6))
print(VarCorr(fit))
cat("{}\n") # its likelihood is of another model
