-- Each line runs in a database of its own, and its statements are separated by " ;; ".
-- A line that does not start with "create table" or "set" finds the tables of the test's prelude.
-- A line that ends in /* differs */ has something that a target of the same flavour does not get.
-- A server may refuse a statement, but some server must accept the last of each line.
create table t(a geometry, b point, c linestring, d polygon, e multipoint, f multilinestring, g multipolygon, h geometrycollection)
create table t(a point not null srid 4326) ;; alter table t add spatial index i(a)
create table t(a point not null) ;; create spatial index i on t(a) ;; drop index i on t
create table t(a int invisible, b int /*!80023 INVISIBLE */, c int) ;; alter table t alter column a set visible ;; alter table t alter c set invisible
alter table t alter index i invisible ;; alter table t alter index i visible
alter table t alter index i ignored ;; alter table t alter key if exists i not ignored
create table t(a varchar(36) default (uuid()), b int default (1+2), c int default (b*2), d json default (json_array()), e text default ('x'))
create table t(a date default (current_date + interval 1 year), year int, y int as (extract(year from a) + year), z char(9) as (convert(year, char)))
create table t(a binary(16) default (uuid_to_bin(uuid())))
create table t(a int, b int default a, c char(36) default uuid(), d text default 'x', e int default case when a then 1 else 2 end not null)
alter table t alter column a set default (1+2) ;; alter table t alter a drop default ;; alter table t alter a set default -5
create table t(a int,key i((a+1)), key((a+2)), unique((a+3), a)) ;; alter table t add b int ;; alter table t drop index functional_index
create table t(j json,key i((cast(j->'$.a' as unsigned array))))
create table t(a int check (a>0), constraint c check(a<9) not enforced) ;; alter table t alter check c enforced ;; alter table t drop check c
create table t(a int check (a>0), b int, check(b>a), constraint c check(a<9), check (b<>4)) ;; alter table t drop constraint c, add check(a<>7) ;; rename table t to w ;; create table x like w
create table t(a int check (a>0), b int, check(b<>4)) ;; alter table t drop b ;; alter table t modify a bigint ;; alter table t add c int, add check (c in (1,2))
create table t(a int check (a>0), b int as (a+1), check (a<9), key(a)) ;; alter table t rename column a to z
CREATE DEFINER=`root`@`%` TRIGGER x before insert on t for each row set new.a=1 ;; drop trigger x
CREATE DEFINER=`root`@`%` PROCEDURE p() begin select 1; drop table t; end ;; drop procedure p
CREATE DEFINER=`root`@`%` FUNCTION f() returns int deterministic return 1 ;; drop function f
CREATE DEFINER=`root`@`%` EVENT e on schedule every 1 day disable do select 1 ;; drop event e
CREATE ALGORITHM=UNDEFINED DEFINER=`root`@`%` SQL SECURITY INVOKER VIEW `v` AS select 1 ;; alter view v as select 2 ;; drop view v
analyze table t ;; optimize table t ;; flush tables t ;; create temporary table tmp(a int) ;; drop temporary table tmp ;; truncate t
alter table t add b int after a, algorithm=instant ;; alter table t add (c int, d int) ;; alter table t add e int first, modify a bigint after d
alter table t rename column a to b, lock=none ;; alter table t change b k int, change k b varchar(20) first
create table t(a int, b int, key x(a), key y(b)) ;; alter table t rename column a to b, rename column b to a, rename index x to y, rename index y to x
create table t(a int, b int, c int, key(a,b), key(a), key(b)) ;; alter table t drop a, add a int ;; alter table t drop b
create table t(a tinytext, b text, c mediumtext, d varchar(2000), e char(3), f enum('e'), g blob, h longtext, key(b(10)), key(e)) charset latin1 ;; alter table t convert to character set utf8mb4 ;; alter table t convert to charset latin1
alter table t convert to character set utf8mb4 collate utf8mb4_0900_ai_ci
alter table t convert to character set binary
alter table t add b char(2), default charset latin2 ;; alter table t collate latin2_bin ;; alter table t add c char(2) charset gbk, convert to character set default
create table t(a char(3) character set utf16, b char(3) character set ucs2, c char(3) character set latin2, d char(3) charset gb2312, e char ascii, f char unicode, g char(2) byte, h char(2) binary)
create table t(a char(3) character set gb18030 primary key, b text charset gb18030)
create table t(a int, b text) default charset=cp1251
create table t(a varchar(3) charset utf8, b char(3) collate utf8_bin, c text) default charset=utf8mb3 collate utf8mb3_general_ci
create table t(a char(3) collate utf8mb4_0900_as_cs primary key, b char(3) collate utf8mb4_0900_bin, c char(3) collate utf8mb4_de_pb_0900_ai_ci)
create table t(a char(3) collate utf8mb4_uca1400_ai_ci primary key, b char(3) collate uca1400_as_cs, c varchar(9) collate latin1_nopad_bin unique, d char(1) collate default)
create table t(a char(3) collate utf8mb3_unicode_520_ci, b varchar(3) charset binary, c text charset binary, d enum('a ') charset binary)
create table t(a int) encryption='N' compression='none' tablespace innodb_file_per_table autoextend_size=4M
create table t(a int) engine=myisam, row_format=fixed, comment 'it''s', auto_increment 7 checksum=1 pack_keys=default ;; alter table t engine innodb row_format default comment=''
create table t(a int) row_format=compressed key_block_size=8 stats_persistent=0 ;; alter table t force
create database {db}x default encryption='N' ;; create table {db}x.t(a text) ;; alter database {db}x charset latin1 ;; create table {db}x.u(a text) ;; rename table t to {db}x.v ;; drop database {db}x
alter database {db} read only=1 ;; alter database {db} read only=0
alter database collate latin1_bin ;; create table v(a text) ;; create database if not exists {db} charset gbk ;; create table w(a text)
create or replace database {db} charset latin1 comment 'x' ;; create table {db}.t(a text)
create table c as select 1 as id, 'x' as s, 1.5 as d, now() as n ;; create table d(k serial) select * from c
create table t(a text, fulltext key f(a) /*!50100 WITH PARSER `ngram` */)
create table t(a text, b varchar(9), fulltext(a, b), key(b(9)), key(b(3) desc) comment 'c') ;; alter table t modify b varchar(2)
create table t(a int) /*!50100 PARTITION BY RANGE (a) (PARTITION p0 VALUES LESS THAN (1) ENGINE = InnoDB) */ ;; alter table t add partition (partition p1 values less than (5+5), partition p2 values less than maxvalue) ;; alter table t reorganize partition p2 into (partition p2 values less than (20), partition p3 values less than (maxvalue)) ;; alter table t truncate partition p0 ;; alter table t drop partition p0, p1 ;; alter table t remove partitioning
create table t(a int) partition by list(a) (partition p values in (1,null), partition q values in (-2)) ;; create table u(a int) ;; alter table t exchange partition p with table u without validation
create table t(a int) partition by list(a) (partition p values in (1), partition q values in (2), partition r default) ;; alter table t convert partition p to table u ;; alter table t add partition if not exists (partition q values in (3))
create table t(a int) partition by range(a) (partition p values less than (1)) ;; create table u(a int) ;; alter table t convert table u to partition q values less than (2) ;; alter table t remove partitioning
create table t(a int, b char(2)) partition by list columns(a,b) (partition p values in ((1,'a'),(2,'b'))) ;; alter table t partition by range columns(a,b) (partition p values less than (1,maxvalue))
create table t(a int primary key) partition by key() partitions 4 ;; alter table t coalesce partition 2 ;; alter table t add partition partitions 3 ;; alter table t add b int partition by linear hash(a div 2)
create table t(a int) partition by key(a) partitions 16 ;; alter table t rebuild partition p0 ;; alter table t partition by key algorithm=2 (a) (partition x, partition y)
create table t(a date, b int) partition by range(year(a)) subpartition by hash(b) (partition p values less than (2000) (subpartition s, subpartition u))
create table t(a int as (1) stored, b serial, c long varchar, d national char(2), e long, f long varbinary, g nchar varying(3), h character varying(3), i double precision, j bool)
create table t(a int1, b int2 unsigned, c middleint zerofill, d int4(5), e int8(3) zerofill, f tinyint(1), g tinyint(1) unsigned, h year(4), i bit, j bit(64), k integer serial default value)
create table t(a float(24), b float(25), c float(7,2), d double(9,0), e real, f dec, g numeric(5), h fixed(5,2) unsigned, i float4, j float8, k time(3), l datetime(6), m timestamp(0) null)
create table t(a text(63), b text(64), c text(20000), d blob(255), e blob(256), f blob(70000), g text(0), h char(0), i varchar(0))
set sql_mode='' ;; create table t(a varchar(30000), b varbinary(70000), c varchar(1000), key(c)) ;; alter table t modify c varchar(1000) not null
create table t(a decimal(65,30) default 99999999999999999999999999999999999.999999999999999999999999999999, b double default -1.5e3, c decimal(3,2) default .5)
create table t(a decimal default 0.0000000000000000000000000000000000000000000000000000000000000000000000000000000000000000001)
create table t(a enum('a ',x'e4b8ad','it''s','b\\c', "q") default 'a', b set('x','y') default 'x,y', c enum(x'e9') charset latin1, d enum('中') charset gbk)
create table t(a enum('😀','😁','?','x') default '😁', b set('a','😀b'), c varchar(3) default '😀' comment 'é')
create table t(a bit(8) default b'101', b int default 0x10, c binary(2) default 0xff00, d char(2) default x'41', e char(4) default 'a' 'b', f char(1) default _latin1 x'e9', g date default date '2020-01-01', h bool default true, i char(1) default n'x', j bit(8) default 5)
DROP TABLE `t` /* generated by server */ ;; drop table if exists t, u, nothing
rename table t to b, u to t, b to u ;; alter table t rename to v ;; alter table v add y int, rename as t
create table t(a int primary key, b text, unique(b(4))) ;; create table v like t ;; create table if not exists v(z int) ;; create table w (like v)
create table t(a uuid primary key, b inet6, c inet4, j json) ;; alter table t change j k json ;; alter table t modify k text
create table t(a int) with system versioning ;; set system_versioning_alter_history=keep ;; alter table t add b text unique ;; alter table t drop system versioning ;; alter table t add system versioning
create table t(a int primary key, s timestamp(6) as row start invisible, e timestamp(6) generated always as row end, period for system_time(s, e)) with system versioning /* differs */
create table t(a int, s date, e date, period for p(s, e), unique(a, p without overlaps)) /* differs */
create or replace table t(a int) ;; create or replace index i on t(a) ;; create or replace unique index i on t(a) ;; create index if not exists i on t(a) ;; drop index if exists j on t
alter table t add column if not exists b int, add if not exists a int, drop if exists z, modify if exists y int, add index if not exists i(k), drop foreign key if exists f, drop constraint if exists g
alter table if exists t add b int ;; alter online table t add c int ;; alter ignore table t add unique(a) ;; alter table t nowait add d int ;; alter table t wait 1 add e int, algorithm=nocopy
alter table t add b int, modify b bigint first ;; alter table t add c int, alter c set default 4
create table t(a int as (1) persistent, b text compressed, c varchar(9) compressed=zlib) `PAGE_COMPRESSED`=1
create table t(a text unique, b varchar(2000), c int, unique(b), unique(c) using hash, d text, key(d)) ;; alter table t add e int ;; alter table t modify a varchar(9)
create table t(a timestamp default current_timestamp() on update current_timestamp(), b datetime(3) default now(3) on update localtime(3))
set explicit_defaults_for_timestamp=0, sql_mode='' ;; create table t(a timestamp(2), b timestamp, c timestamp null) ;; alter table t drop a, modify b timestamp ;; alter table t add d timestamp
create sequence s ;; create table v(a int default nextval(s), b int default (next value for s)) ;; drop table v ;; drop sequence s /* differs */
set statement max_statement_time=100 for create table t(a int)
set sql_mode='ANSI_QUOTES,PIPES_AS_CONCAT,REAL_AS_FLOAT' ;; create table "t"("a" real, "b""c" char(3), d char(9) as ("b""c" || 'x' || upper("b""c")))
set sql_mode='NO_BACKSLASH_ESCAPES' ;; create table t(a enum('\', 'a\n') comment '\')
set sql_mode='ORACLE' ;; create table t(a date, b varchar2(9), c number, d number(5,2), e raw(3), f clob, g blob, h mariadb_schema.date)
alter table t add b int /*!99999 , add c int */ ;; alter table t add d int /*M!100100 , add e int */ ;; alter table t add f int /*T! , add g int */ ;; alter table t add h int /*!50700 , add j int */ -- , add l int
create table t(id int primary key, u int not null unique, v int, unique(v, u)) ;; create table c(a int, b int, foreign key (a) references t(id) on delete cascade, constraint n foreign key x (b) references t(u) on update set null) ;; alter table t change id k int ;; rename table t to p, c to d ;; alter table d add key(a, b), add foreign key y (b) references p(k) ;; alter table d drop foreign key d_ibfk_1
create table t(id int primary key, p int, q int references t(id), foreign key (p) references t(id)) ;; alter table t rename column id to k ;; alter table t rename to v ;; create table w like v
create table t(a int primary key) ;; create table c(a int, foreign key (a) references t(a)) engine=myisam
create table t(a int, b int not null, c varchar(9) not null, unique(a), unique(c(3)), constraint k unique(b), key(a), `primary` int unique) ;; alter table t add primary key(a) ;; alter table t drop primary key
create table `we``ird.t`(`1a` int, 2b int, $c int, `select` int, é int, `a b` int, `key` int key, global int, period int, vector int, first int, after int)
set sql_generate_invisible_primary_key=1 ;; create table t(a int) ;; create table u select 1 as b ;; set sql_generate_invisible_primary_key=0 ;; create table v(a int) ;; set sql_generate_invisible_primary_key=1 ;; create table w like v
set default_collation_for_utf8mb4=utf8mb4_general_ci ;; create table t(a text charset utf8mb4) charset utf8mb4
alter table t order by a desc, k ;; alter table t disable keys ;; alter table t auto_increment=9, engine=innodb
create table t(a int) ;; alter table t discard tablespace ;; drop table t
set names gbk ;; create table t({gbk} enum('{gbk}') comment '{gbk}', b char(2) default '{gbk}', c varbinary(4) default '{gbk}') ;; create table {gbk} select * from t ;; drop table {gbk}
set names latin1 ;; create table t({latin1} enum('{latin1}'), b char(4) as (concat('{latin1}', {latin1})) stored, c char(2) default '{latin1}') ;; create table {latin1} select {latin1} from t ;; create table u like {latin1} ;; drop table {latin1} /* differs */
create table t(a varchar(9) check (a <> 'é中'), b varchar(9) as (concat(a, 'é\'中')) stored, c varchar(9) default (concat('é', '中'))) partition by list columns(a) (partition p values in ('é', 'it\'s'))
create table t(a varchar(9), b varchar(9) as (concat(a, '😀')) stored, c enum('?', 'x') charset latin1)
create table t(a timestamp not null, b int as (a is null), check (a > '2001-01-01')) /* differs */
set names latin1, sql_generate_invisible_primary_key=1 ;; create table t({latin1} enum('{latin1}'))
set names latin1 ;; create table t(a int) ;; create table {latin1}(a int) ;; create table u like {latin1} ;; truncate {latin1} ;; drop table {latin1}
create table t(a int primary key) ;; create database {db}x ;; create table {db}x.t(a int primary key) ;; create table {db}x.c(a int, foreign key (a) references t(a)) ;; drop table {db}x.c
create table t(a int) ;; alter table t add b varchar(9) unique, add c text, add fulltext(c) ;; create index i using btree on t(a) comment 'x' algorithm=inplace lock=none
create table t(a enum('é'), b int) charset latin1 ;; alter table t modify a enum('é'), convert to character set utf8mb4
set sql_mode='' ;; create table t(a enum('中', 'x') charset latin1, b set('😀') charset utf8mb3)
create table t(a varchar(20000), b varchar(10) binary) charset latin1 ;; set sql_mode='' ;; alter table t convert to character set utf8mb4
create table t(a varchar(9) primary key) collate utf8mb4_unicode_ci ;; create table c(a varchar(9) collate utf8mb4_unicode_ci, foreign key (a) references t(a)) ;; alter table c modify a varchar(20) collate utf8mb4_unicode_ci
create table t(a int primary key) ;; create table c(a int, constraint f foreign key (a) references t(a)) ;; alter table c drop foreign key f, add constraint g foreign key (a) references t(a) on delete cascade ;; alter table c drop foreign key g, drop a, add b int
set sql_mode='' ;; create table t(a int auto_increment, b int, unique(a)) ;; alter table t drop index a, add primary key(a) ;; alter table t modify a int, drop primary key, add id serial first
create table t(a int, b int, unique(a) using hash) ;; alter table t disable keys ;; alter table t rename u ;; alter table u add if not exists b int ;; alter table u drop index if exists x ;; insert into u values (1, 1) ;; alter table u force
create table t(a int, b int, unique(a) using hash) ;; alter table t add c int ;; create table u(a int, unique(a) using hash) ;; create table v like u ;; create table w(a int, unique(a) using hash) ;; alter table w comment 'x'
create table t(a enum('é한', '中') charset gbk, b enum('é丂') charset ujis, c enum('é€') charset latin1, d enum('é中') charset ucs2)
